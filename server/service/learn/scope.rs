//! Which topics get a learned contract.

use std::collections::HashSet;
use std::path::Path;
use std::str::FromStr;

use anyhow::ensure;
use stipule_monitor::contracts::Definitions;
use stipule_source::kafka::Selector;

use crate::config::Config;
use crate::inference::reason_to_leave_out;

/// The argument of `--learn`: a topic, a name with `*`, or a regular expression that starts with `^`.
#[derive(Clone, Debug)]
pub struct TopicPattern(Selector);

impl FromStr for TopicPattern {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        if text.starts_with('^') {
            return Ok(Self(Selector::parse(text)?));
        }
        ensure!(!Path::new(text).exists(), "this is a file or folder; put CONTRACTS before --learn");
        ensure!(
            Selector::parse(&text.replace('*', "_")).is_ok(),
            "expected a topic, a name with * such as 'shop.*', or a regular expression that starts with ^"
        );
        let expression = format!("^{}$", text.replace('.', "[.]").replace('*', ".*"));
        Ok(Self(Selector::parse(if text.contains('*') { &expression } else { text })?))
    }
}

/// The topics that the contracts of files read and write.
pub struct Claims {
    read: HashSet<String>,
    patterns: Vec<Selector>,
    written: HashSet<String>,
}

impl Claims {
    pub fn of(definitions: &Definitions) -> Self {
        let contracts = || definitions.contracts.iter().filter(|contract| !contract.is_learned);
        let (patterns, read): (HashSet<_>, _) =
            contracts().map(|contract| contract.topic().to_owned()).partition(|topic| topic.starts_with('^'));
        let targets = contracts().flat_map(|contract| &contract.quarantine);
        Self {
            read,
            patterns: patterns.iter().filter_map(|pattern| Selector::parse(pattern).ok()).collect(),
            written: targets.flat_map(|to| [&to.valid, &to.invalid, &to.violations]).flatten().cloned().collect(),
        }
    }

    pub fn reads(&self, topic: &str) -> bool {
        self.read.contains(topic) || self.patterns.iter().any(|pattern| pattern.matches(topic))
    }

    pub fn writes(&self, topic: &str) -> bool {
        self.written.contains(topic)
    }
}

impl TopicPattern {
    pub fn matches(&self, topic: &str) -> bool {
        self.0.matches(topic)
    }

    /// Why a topic that matches gets no learned contract. One that was asked for by name is not judged by its name.
    pub fn leaves_out(&self, topic: &str, all: &[String], claims: &Claims, config: &Config) -> Option<&'static str> {
        match self.0 {
            _ if claims.writes(topic) => Some("a contract writes to it, under `quarantine`"),
            Selector::Name(_) => None,
            Selector::Pattern(_) => reason_to_leave_out(topic, all, config),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_name_a_name_with_stars_or_a_regular_expression() {
        let matched = |pattern: &str| {
            let pattern: TopicPattern = pattern.parse().unwrap();
            ["shop", "shop.orders", "shop_orders", "my.shop.orders"].map(|topic| pattern.matches(topic))
        };
        assert_eq!(matched("shop"), [true, false, false, false]);
        assert_eq!(matched("shop.*"), [false, true, false, false]);
        assert_eq!(matched("^shop.+"), [false, true, true, false]);
        assert_eq!(matched("*"), [true; 4]);
        for bad in ["", "^(", "a b", "."] {
            assert!(bad.parse::<TopicPattern>().is_err(), "{bad}");
        }
    }
}
