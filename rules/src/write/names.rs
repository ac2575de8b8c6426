//! Names for formats that allow only letters, digits and `_`.

use std::collections::HashSet;

pub(super) fn is_identifier(name: &str) -> bool {
    identifier(name) == name
}

pub(super) fn identifier(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if plain.starts_with(|c: char| !c.is_ascii_digit()) { plain } else { format!("_{plain}") }
}

/// `order_lines` as `OrderLines`.
pub(super) fn type_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words.map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("Type{name}") }
}

/// The names that are taken in one scope.
#[derive(Default)]
pub(super) struct TakenNames(HashSet<String>);

impl TakenNames {
    /// Takes the name, or if it is taken, the name with a number.
    pub fn take(&mut self, wanted: &str) -> String {
        self.take_by(wanted, str::to_owned)
    }

    /// As `take`, where two names clash if their keys are the same.
    pub fn take_by(&mut self, wanted: &str, key: impl Fn(&str) -> String) -> String {
        let mut name = wanted.to_owned();
        while !self.0.insert(key(&name)) {
            name = format!("{name}_{}", self.0.len());
        }
        name
    }
}
