//! What is PII. Whatever shows a value asks here, so that the answer is the same everywhere.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::Contract;

/// A header whose name holds one of these is private, whatever the contract says.
const PRIVATE_WORDS: [&str; 8] = ["auth", "token", "secret", "passw", "cookie", "key", "signature", "mail"];
/// A shorter name of a field, such as `ip`, must be a whole word of a header's name.
const SHORTEST_PART: usize = 4;

/// The PII in the messages of one topic. A field is PII if any contract that reads the topic says so, in any version.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pii {
    paths: BTreeSet<String>,
    /// The last names of those paths, as [`words`] run together.
    names: BTreeSet<String>,
}

/// Whether `inner` is the path `outer`, or lies inside it.
fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Whether one path is the other, or lies inside it.
pub fn paths_overlap(a: &str, b: &str) -> bool {
    is_within(a, b) || is_within(b, a)
}

/// The words of `X-Tax-Id`, `tax_id` or `taxId`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut follows_lower_case = false;
    for letter in name.chars() {
        if !letter.is_alphanumeric() || (follows_lower_case && letter.is_uppercase()) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphanumeric()) {
            word.extend(letter.to_lowercase());
        }
        follows_lower_case = letter.is_lowercase();
    }
    words
}

impl Pii {
    pub fn by_topic<'a>(contracts: impl IntoIterator<Item = &'a Contract>) -> HashMap<String, Arc<Self>> {
        let mut topics = HashMap::<_, Vec<_>>::new();
        for contract in contracts {
            let own = contract.all_fields().into_iter().filter(|(_, field)| field.pii);
            topics.entry(contract.topic().to_owned()).or_default().extend(own.map(|(path, _)| path));
        }
        topics.into_iter().map(|(topic, paths)| (topic, Arc::new(Self::at(paths)))).collect()
    }

    pub fn at(paths: impl IntoIterator<Item = String>) -> Self {
        let paths: BTreeSet<_> = paths.into_iter().collect();
        let names = paths.iter().map(|path| words(path.rsplit('.').next().unwrap_or_default()).concat());
        Self { names: names.filter(|name| !name.is_empty()).collect(), paths }
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }

    /// Whether the field is PII, or lies inside one that is.
    pub fn hides(&self, path: &str) -> bool {
        self.paths().any(|pii| is_within(path, pii))
    }

    /// Whether the field is, lies inside or holds PII.
    pub fn touches(&self, path: &str) -> bool {
        self.paths().any(|pii| paths_overlap(path, pii))
    }

    /// Whether a Kafka header may hold a credential, or is named like a PII field and so may hold the same.
    pub fn hides_header(&self, name: &str) -> bool {
        let words = words(name);
        let whole = words.concat();
        let is_named = |field: &String| match field.len() {
            ..SHORTEST_PART => words.contains(field) || whole == *field,
            _ => whole.contains(field.as_str()),
        };
        PRIVATE_WORDS.iter().any(|word| whole.contains(word)) || self.names.iter().any(is_named)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Field;

    #[test]
    fn headers_with_credentials_or_the_name_of_a_pii_field_are_private() {
        let fields = ["tax_id", "ip"].map(|name| Field { name: name.into(), pii: true, ..Field::default() });
        let contract = Contract { name: "t".into(), fields: fields.into(), ..Contract::default() };
        let pii = &Pii::by_topic([&contract])["t"];
        for header in
            ["Authorization", "x-api-key", "X-Tax-Id", "customerTaxId", "taxid", "client_ip", "IP", "clientIp"]
        {
            assert!(pii.hides_header(header), "{header}");
        }
        for header in ["app_version", "trace-id", "shipping", ""] {
            assert!(!pii.hides_header(header), "{header}");
        }
    }
}
