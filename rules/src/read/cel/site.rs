//! Where in a message a condition must hold, and the contract's rule for that.

use std::collections::HashSet;

use super::collections::Items;
use super::column::{Column, Member, Slot};
use super::error::{MAX_SQL_BYTES, Translated, Untranslatable};
use super::scalar::{IfNull, Kind, Scalar};
use super::value::{Stored, Value};
use crate::{Contract, Place, Rule, RuleKind, Skipped};

/// Each use of a type has its own copy of the type's rules.
const MAX_RULES: usize = 2_000;

/// A field or an item, with the way to it from the whole message.
#[derive(Clone)]
pub(crate) struct Site {
    /// Empty for the whole message.
    pub path: String,
    pub stored: Stored,
    pub place: Place,
    /// Outermost first.
    steps: Vec<Step>,
}

#[derive(Clone)]
enum Step {
    When(Translated<Value>),
    ForEach(Items),
}

impl Site {
    pub fn message(root: &Slot, place: &Place) -> Self {
        Self { path: String::new(), stored: Stored::message(&root.column), place: place.clone(), steps: Vec::new() }
    }

    pub fn member(&self, member: &Member) -> Self {
        let path = self.name_of(&member.name);
        Self { path, stored: self.stored.member(member), place: member.place.clone(), steps: self.steps.clone() }
    }

    /// The same site in the messages that meet a condition.
    pub fn when(mut self, condition: Translated<Value>) -> Self {
        self.steps.push(Step::When(condition));
        self
    }

    pub fn when_not_null(self) -> Self {
        let condition = self.stored.is_not_null();
        self.when(Ok(condition))
    }

    /// Each item of a list or value of a map that is not NULL.
    pub fn values(&self) -> Option<(Self, &Slot)> {
        let (Column::List(slot) | Column::Map(_, slot)) = &self.stored.column else { return None };
        Some((self.each(Items::values_of(&self.stored, self.steps.len())?, "[]").when_not_null(), slot))
    }

    /// Each key of a map.
    pub fn keys(&self) -> Option<Self> {
        Some(self.each(Items::of(&self.stored, IfNull::Never, self.steps.len())?, ".keys"))
    }

    fn each(&self, items: Items, suffix: &str) -> Self {
        let mut site = Self { path: format!("{}{suffix}", self.path), stored: items.item(), ..self.clone() };
        site.steps.push(Step::ForEach(items));
        site
    }

    fn name_of(&self, part: &str) -> String {
        if self.path.is_empty() { part.to_owned() } else { format!("{}.{part}", self.path) }
    }

    /// A sentence about it, such as `lines[].qty: it must be positive`.
    pub fn about(&self, words: &str) -> String {
        let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
        if self.path.is_empty() { words } else { format!("{}: {words}", self.path) }
    }

    /// The condition on the whole message, which is never an error.
    fn everywhere(&self, holds: Translated<Value>) -> Translated<Value> {
        let settled = |value: Value| match value.as_bool() {
            Some(_) => Ok(value),
            None => Ok(Scalar::of(Kind::Bool, value.condition()?.or_false(), &[]).into()),
        };
        let mut holds = holds.and_then(settled);
        for step in self.steps.iter().rev() {
            holds = match step {
                Step::When(condition) => {
                    Value::connect(true, [condition.clone().and_then(settled).and_then(|met| met.not()), holds])
                }
                Step::ForEach(_) if holds.as_ref().is_ok_and(|holds| holds.as_bool() == Some(true)) => holds,
                Step::ForEach(items) => holds.and_then(|holds| items.exists(&holds.not()?)?.not()),
            };
        }
        holds
            .and_then(|holds| if holds.sql_bytes() > MAX_SQL_BYTES { Err(Untranslatable::TooLarge) } else { Ok(holds) })
    }
}

/// Adds rules to a contract, each under a name of its own.
pub(crate) struct RuleWriter<'a> {
    pub contract: &'a mut Contract,
    names: HashSet<String>,
    is_full: bool,
}

impl<'a> RuleWriter<'a> {
    pub fn new(contract: &'a mut Contract) -> Self {
        let names = contract.rules.iter().map(|rule| rule.name.clone()).collect();
        Self { contract, names, is_full: false }
    }

    /// The name `PATH.ID`, unless the contract has all the rules that it may.
    fn name(&mut self, site: &Site, id: &str) -> Option<String> {
        if self.names.len() >= MAX_RULES {
            if !self.is_full {
                let reason =
                    format!("a schema gives at most {MAX_RULES} rules, and the others are left out from here on");
                self.contract.skipped.push(Skipped { slo: "further_rules".into(), reason, place: site.place.clone() });
            }
            self.is_full = true;
            return None;
        }
        let plain = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' };
        let wanted = site.name_of(&id.chars().take(100).map(plain).collect::<String>());
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let name = [wanted.clone()].into_iter().chain(numbered).find(|name| !self.names.contains(name))?;
        self.names.insert(name.clone());
        Some(name)
    }

    pub fn skip(&mut self, site: &Site, id: &str, reason: impl ToString) {
        if let Some(slo) = self.name(site, id) {
            self.contract.skipped.push(Skipped { slo, reason: reason.to_string(), place: site.place.clone() });
        }
    }

    /// Adds the rule or lists it as skipped. One that no message can break is left out.
    pub fn add(&mut self, site: &Site, id: &str, promise: String, holds: Translated<Value>) -> Option<&mut Rule> {
        let holds = site.everywhere(holds);
        if holds.as_ref().is_ok_and(|holds| holds.as_bool() == Some(true)) {
            return None;
        }
        let check = match holds.and_then(|holds| holds.condition()) {
            Ok(condition) => condition.sql.into_text(),
            Err(reason) => {
                self.skip(site, id, reason);
                return None;
            }
        };
        let kind = RuleKind::Check { check, filter: None, by: Vec::new(), window: None, min_rows: None };
        let rule = Rule::new(self.name(site, id)?, kind, &site.place);
        let rule = Rule { is_foreign: true, description: Some(promise.clone()), promise: Some(promise), ..rule };
        Some(self.contract.rules.push_mut(rule))
    }
}
