//! A subject's `ruleSet`. Each of its rules and keys is either read or listed as unchecked.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::model::mistake::quoted;

/// Each rule is tried on every field.
const MAX_RULES: usize = 200;

#[derive(Default)]
pub(super) struct RuleSet {
    /// The domain rules that are in force, in order.
    pub rules: Vec<DomainRule>,
    /// The name of each rule that is not checked, and why.
    pub unchecked: Vec<(String, String)>,
    pub encrypts_payload: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct DomainRule {
    name: String,
    pub doc: Option<String>,
    kind: Option<RuleKind>,
    mode: Option<Mode>,
    #[serde(rename = "type")]
    executor: Executor,
    tags: Option<Vec<String>>,
    params: Option<BTreeMap<String, String>>,
    expr: Option<String>,
    #[serde(rename = "onSuccess")]
    _on_success: Option<String>,
    on_failure: Option<String>,
    #[serde(rename = "disabled")]
    _disabled: Option<bool>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum RuleKind {
    Condition,
    Transform,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum Mode {
    Write,
    Read,
    WriteRead,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Write,
    Read,
}

#[derive(Deserialize, PartialEq)]
#[serde(from = "String")]
enum Executor {
    Cel,
    CelField,
    Encrypt,
    Other(String),
}

impl From<String> for Executor {
    fn from(name: String) -> Self {
        match name.to_uppercase().as_str() {
            "CEL" => Self::Cel,
            "CEL_FIELD" => Self::CelField,
            "ENCRYPT" => Self::Encrypt,
            _ => Self::Other(name),
        }
    }
}

impl DomainRule {
    pub fn id(&self) -> String {
        format!("cel.{}", self.name)
    }

    /// As in the registry, a rule of no stated kind is one.
    pub fn is_transform(&self) -> bool {
        self.kind != Some(RuleKind::Condition) || self.is_encryption()
    }

    pub fn is_encryption(&self) -> bool {
        self.executor == Executor::Encrypt
    }

    pub fn is_on_fields(&self) -> bool {
        matches!(self.executor, Executor::CelField | Executor::Encrypt)
    }

    pub fn runs_on(&self, phase: Phase) -> bool {
        self.mode != Some(if phase == Phase::Write { Mode::Read } else { Mode::Write })
    }

    /// Whether a field with these tags is one of its own.
    pub fn covers(&self, tags: &[String]) -> bool {
        let own = self.tags.as_deref().unwrap_or_default();
        own.is_empty() || own.iter().any(|tag| tags.contains(tag))
    }

    /// Whether clients let a message pass that fails it. Two actions are those for writing and for reading.
    pub fn only_observes(&self) -> bool {
        self.on_failure.as_ref().is_some_and(|actions| actions.split(',').all(|action| action.trim() == "NONE"))
    }

    /// The two sides of `guard ; expression`.
    pub fn guard_and_expression(&self) -> (Option<&str>, &str) {
        let text = self.expr.as_deref().unwrap_or_default();
        let stated = self.params.as_ref().and_then(|params| params.get("cel.ignore.guard.separator"));
        match text.split_once(';').filter(|_| !stated.is_some_and(|it| it.eq_ignore_ascii_case("true"))) {
            Some((guard, expression)) => (Some(guard).filter(|guard| !guard.trim().is_empty()), expression),
            None => (None, text),
        }
    }
}

fn name_of(rule: &Value) -> String {
    rule["name"].as_str().unwrap_or("unnamed").to_owned()
}

impl RuleSet {
    pub fn read(stated: Option<&Value>) -> Self {
        let mut set = Self::default();
        let Some(stated) = stated else { return set };
        let Some(keys) = stated.as_object() else {
            set.unchecked.push(("ruleSet".into(), "it is no JSON object".into()));
            return set;
        };
        let is_off = stated["enableAt"] == "NONE";
        for (key, value) in keys.iter().filter(|(key, value)| *key != "enableAt" && !value.is_null()) {
            let Some(rules) = value.as_array() else {
                set.unchecked.push((key.clone(), "this key of the rule set is not known".into()));
                continue;
            };
            for rule in rules {
                let reason = match key.as_str() {
                    _ if is_off || rule["disabled"] == true => Some("it is disabled".to_owned()),
                    "domainRules" => set.add(rule),
                    "migrationRules" => {
                        Some("a migration rule changes what a consumer reads, and checks nothing".into())
                    }
                    "encodingRules" => {
                        set.encrypts_payload |= rule["type"] == "ENCRYPT_PAYLOAD";
                        Some("an encoding rule changes a message's bytes, and checks nothing".into())
                    }
                    _ => Some(format!("the rules under {} are not known", quoted(key))),
                };
                set.unchecked.extend(reason.map(|reason| (name_of(rule), reason)));
            }
        }
        set
    }

    /// Gives the reason for which the rule is not checked, if there is one.
    fn add(&mut self, stated: &Value) -> Option<String> {
        if self.rules.len() == MAX_RULES {
            return Some(format!("only the first {MAX_RULES} rules of a rule set are read"));
        }
        let rule = match DomainRule::deserialize(stated) {
            Ok(rule) => rule,
            Err(error) => return Some(format!("it cannot be read: {error}")),
        };
        let reason = match &rule.executor {
            Executor::Encrypt => Some("it encrypts fields, and checks nothing".to_owned()),
            _ if rule.is_transform() => Some("a transform changes messages, and checks nothing".to_owned()),
            Executor::Other(name) => return Some(format!("conditions of the type {} are not supported", quoted(name))),
            Executor::Cel | Executor::CelField => None,
        };
        self.rules.push(rule);
        reason
    }
}
