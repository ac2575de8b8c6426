//! Names, values and constraints as the text of SQL.

use super::{Skip, TableDefinition, skip};
use crate::read::constraint::{self, TypeClass};
use crate::read::{YamlNode, quoted};
use crate::sql::{Sql, SqlDialect, quote_text};
use crate::{Field, FieldType};

pub(super) fn identifier(name: &str) -> String {
    SqlDialect::RuleText.name(name).into_text()
}

impl TableDefinition {
    /// The field that a check names, in SQL.
    pub fn column(&mut self, name: &str, implied: Option<FieldType>) -> Result<String, Skip> {
        self.field(name, implied)?;
        let path = self.path(name)?;
        if self.columns.contains_key(&path) {
            Ok(identifier(&path))
        } else if path.contains("[]") {
            skip(format!("only constraints apply inside an array or a map, as {} is", quoted(&path)))
        } else {
            Ok(path.split('.').map(identifier).collect::<Vec<_>>().join("."))
        }
    }

    /// The same, for a check that computes on numbers.
    pub fn number(&mut self, name: &str) -> Result<String, Skip> {
        self.fitting(name, FieldType::Double, TypeClass::Number, "a number")
    }

    /// The same, for a check that looks into text.
    pub fn text(&mut self, name: &str) -> Result<String, Skip> {
        self.fitting(name, FieldType::String, TypeClass::Text, "a string")
    }

    fn fitting(&mut self, name: &str, implied: FieldType, class: TypeClass, what: &str) -> Result<String, Skip> {
        match class.holds(&self.field(name, Some(implied))?.kind) {
            true => self.column(name, None),
            false => skip(format!("{} is not {what}", quoted(name))),
        }
    }

    pub fn matches(&mut self, name: &str, pattern: &YamlNode) -> Result<String, Skip> {
        Ok(format!("matches({}, {})", self.text(name)?, quote_text(constraint::pattern(pattern)?)))
    }

    /// SQL that is true where the field has one of these normalised values, if there are any.
    pub fn among(&mut self, name: &str, values: &[String]) -> Result<Option<String>, Skip> {
        let probe = Field { allowed: Some(values.to_vec()), ..self.probe(name, None)? };
        (!values.is_empty()).then(|| self.condition(name, &probe, None)).transpose()
    }

    /// SQL that is false where the field breaks a constraint of `probe`, or a `further` condition.
    pub fn condition(&mut self, name: &str, probe: &Field, further: Option<String>) -> Result<String, Skip> {
        let column = Sql::from_template(self.column(name, None)?);
        let own = probe.constraints().filter_map(|kind| SqlDialect::RuleText.condition(kind, probe, &column));
        let all = own.map(Sql::into_text).chain(further).reduce(|all, one| format!("{all} AND {one}"));
        all.ok_or_else(|| Skip("it asks nothing of the values".into()))
    }

    pub(super) fn relation(&self) -> String {
        identifier(&self.contract.name)
    }
}
