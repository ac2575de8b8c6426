//! The headers that a message gains on its way to the invalid topic.

use std::collections::BTreeSet;

use stipule_rules::Contract;

use super::verdicts::Origin;

/// It comes first, so that it also marks where the message's own headers end.
const CONTRACT: &str = "stipule.contract";
const VERSION: &str = "stipule.contract_version";
const RULES: &str = "stipule.rules";
const TOPIC: &str = "stipule.topic";
const PARTITION: &str = "stipule.partition";
const OFFSET: &str = "stipule.offset";
const UNJUDGED: &str = "stipule.unjudged";

#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub contract: String,
    version: Option<String>,
    pub rules: BTreeSet<String>,
    pub origin: Origin,
    /// The rules that could not be evaluated, for a message that is in quarantine only because of that.
    unjudged: Vec<String>,
}

impl Stamp {
    pub fn new(contract: &Contract, rules: BTreeSet<String>, origin: Origin) -> Self {
        Self { contract: contract.name.clone(), version: contract.version.clone(), rules, origin, unjudged: Vec::new() }
    }

    pub fn unjudged(contract: &Contract, unjudged: Vec<String>, origin: Origin) -> Self {
        Self { unjudged, ..Self::new(contract, BTreeSet::new(), origin) }
    }

    /// The newest stamp among a message's headers, with the number of headers that come before it.
    pub fn find(headers: &[(&[u8], Option<&[u8]>)]) -> Option<(usize, Self)> {
        let own = headers.iter().rposition(|(name, _)| *name == CONTRACT.as_bytes())?;
        let text = |wanted: &str| {
            let (_, value) = headers[own..].iter().find(|(name, _)| *name == wanted.as_bytes())?;
            String::from_utf8((*value)?.to_vec()).ok()
        };
        let origin = (text(TOPIC)?, text(PARTITION)?.parse().ok()?, text(OFFSET)?.parse().ok()?);
        let rules = serde_json::from_str(&text(RULES)?).ok()?;
        let unjudged = text(UNJUDGED).and_then(|list| serde_json::from_str(&list).ok()).unwrap_or_default();
        Some((own, Self { contract: text(CONTRACT)?, version: text(VERSION), rules, origin, unjudged }))
    }

    pub fn into_headers(self) -> Vec<(&'static str, String)> {
        let (topic, partition, offset) = self.origin;
        let mut headers = vec![(CONTRACT, self.contract)];
        headers.extend(self.version.map(|version| (VERSION, version)));
        headers.push((RULES, serde_json::Value::from_iter(self.rules).to_string()));
        headers.extend([(TOPIC, topic), (PARTITION, partition.to_string()), (OFFSET, offset.to_string())]);
        if !self.unjudged.is_empty() {
            headers.push((UNJUDGED, serde_json::Value::from_iter(self.unjudged).to_string()));
        }
        headers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_stamp_is_read_back_and_a_damaged_one_is_none() {
        let stamp = |contract: &str, version: Option<&str>| Stamp {
            contract: contract.into(),
            version: version.map(Into::into),
            rules: ["a, \"b\".type".to_owned(), "decode".to_owned()].into(),
            origin: ("orders".into(), 2, 18_211),
            unjudged: Vec::new(),
        };
        let written = [stamp("upstream", Some("1")).into_headers(), stamp("orders", None).into_headers()].concat();
        let headers: Vec<_> = written.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes()))).collect();
        assert_eq!(Stamp::find(&headers), Some((6, stamp("orders", None))));
        assert_eq!(Stamp::find(&headers[..6]), Some((0, stamp("upstream", Some("1")))));
        assert_eq!(Stamp::find(&headers[..10]), None);
    }
}
