//! Finds the fields that a contract names by their paths.

use std::collections::{HashMap, HashSet};

use super::constraint::TypeClass;
use super::expect::choices;
use super::quoted;
use crate::{Contract, Field, FieldType, Mistake, Place};

/// A contract's fields by path.
pub(crate) struct Paths<'a> {
    in_order: Vec<(String, &'a Field)>,
    by_path: HashMap<String, &'a Field>,
}

impl<'a> Paths<'a> {
    pub fn of(contract: &'a Contract) -> Self {
        let in_order = contract.all_fields();
        Self { by_path: in_order.iter().cloned().collect(), in_order }
    }

    pub fn any(&self, path: &str, place: &Place) -> Result<&'a Field, Mistake> {
        self.by_path.get(path).copied().ok_or_else(|| {
            Mistake::error(place, format!("there is no field {}", quoted(path)))
                .with_hint(choices(path, self.in_order.iter().map(|(path, _)| path.as_str())))
        })
    }

    /// A field that has one plain value in each message, as `purpose` needs.
    pub fn single(&self, path: &str, purpose: &str, place: &Place) -> Result<&'a Field, Mistake> {
        let field = self.any(path, place)?;
        if path.contains("[]") && !field.name.contains("[]") {
            let mistake = Mistake::error(place, format!("{} has many values in one message", quoted(path)));
            return Err(mistake.with_hint(format!("`{purpose}` needs a field outside any array or map")));
        }
        if field.kind != FieldType::Json {
            TypeClass::Scalar.check(field, purpose, place)?;
        }
        Ok(field)
    }

    pub fn event_time(&self, path: &str, place: &Place) -> Result<(), Mistake> {
        match &self.single(path, "event_time", place)?.kind {
            FieldType::Timestamp | FieldType::Date => Ok(()),
            kind => Err(Mistake::error(place, format!("the event time {} is of the type `{kind}`", quoted(path)))
                .with_hint("declare it as `type: timestamp`, with an `encoding` if it is a number")),
        }
    }
}

/// Makes each of these fields the contract's primary key, and so required, along with the objects that hold it.
pub(crate) fn set_primary_key(contract: &mut Contract, key: Vec<String>) {
    fn require(fields: &mut [Field], prefix: &str, key: &HashSet<&str>) -> bool {
        let mut any = false;
        for field in fields {
            let path = format!("{prefix}{}", field.name);
            let holds_part = match &mut field.kind {
                FieldType::Object { fields, .. } => require(fields, &format!("{path}."), key),
                _ => false,
            };
            if holds_part || key.contains(path.as_str()) {
                field.required = true;
                any = true;
            }
        }
        any
    }
    require(&mut contract.fields, "", &key.iter().map(String::as_str).collect());
    contract.primary_key = key;
}
