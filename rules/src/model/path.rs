//! The paths of fields, such as `shipping.country` and `lines[].sku`.

use crate::{Contract, Field, FieldType};

impl Contract {
    /// Every field at any depth with its path, parents first: `shipping`, `shipping.country`, `lines[].sku`.
    pub fn all_fields(&self) -> Vec<(String, &Field)> {
        let mut all = Vec::new();
        let mut pending: Vec<_> = self.fields.iter().rev().map(|field| (field.name.clone(), field)).collect();
        while let Some((path, field)) = pending.pop() {
            let separator = field.separator();
            for child in field.children().iter().rev() {
                pending.push((format!("{path}{separator}{}", child.name), child));
            }
            all.push((path, field));
        }
        all
    }

    pub fn field(&self, path: &str) -> Option<&Field> {
        self.fields_along(path)?.pop()
    }

    /// The fields on the way to a path, outermost first. The last is the one at the path.
    pub fn fields_along(&self, path: &str) -> Option<Vec<&Field>> {
        let mut along = Vec::new();
        let mut fields = self.fields.as_slice();
        for position in locate(fields, path)? {
            along.push(&fields[position]);
            fields = fields[position].children();
        }
        Some(along)
    }
}

impl Field {
    /// What stands between its path and the name of a child. An item's name is empty.
    pub(crate) fn separator(&self) -> &'static str {
        if matches!(self.kind, FieldType::Object { .. }) { "." } else { "[]" }
    }
}

pub(crate) fn field_mut<'a>(fields: &'a mut [Field], path: &str) -> Option<&'a mut Field> {
    let positions = locate(fields, path)?;
    Some(positions[1..].iter().fold(&mut fields[positions[0]], |field, position| &mut field.children_mut()[*position]))
}

/// The position of each field on the way to a path. A name may hold dots, so the path is not split at them.
fn locate(fields: &[Field], path: &str) -> Option<Vec<usize>> {
    fields.iter().enumerate().find_map(|(position, field)| {
        let below = match path.strip_prefix(&field.name)? {
            "" => Vec::new(),
            rest => locate(field.children(), rest.strip_prefix(field.separator())?)?,
        };
        Some([vec![position], below].concat())
    })
}
