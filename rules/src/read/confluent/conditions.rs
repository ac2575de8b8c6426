//! The conditions of a rule set, and those that stand in a schema, as rules of the contract.

use super::rule_set::DomainRule;
use crate::Severity;
use crate::read::cel::{Absent, Column, Member, RuleWriter, Site, Slot, Translated, Translator, Value};

/// The types that `CEL_FIELD` visits.
const PRIMITIVES: [&str; 7] = ["STRING", "BYTES", "INT", "LONG", "FLOAT", "DOUBLE", "BOOLEAN"];
const IN_JSON: &str = "the field is read as `json`, so the fields within it are not checked";

type Variables = Vec<(&'static str, Translated<Value>)>;

/// The variables of `CEL_FIELD` that are known without a message.
pub(super) fn field_variables(member: &Member, type_name: &str) -> Variables {
    vec![
        ("name", Ok(member.name.as_str().into())),
        ("fullName", Ok(member.full_name.as_str().into())),
        ("typeName", Ok(type_name.into())),
        ("tags", Ok(Value::List(member.tags.iter().map(|tag| tag.as_str().into()).collect()))),
    ]
}

pub(super) fn guard(rule: &DomainRule, variables: &Variables, translator: &mut Translator) -> Translated<Value> {
    rule.guard_and_expression().0.map_or(Ok(true.into()), |guard| translator.condition(guard, variables))
}

pub(super) fn is_false(condition: &Translated<Value>) -> bool {
    condition.as_ref().is_ok_and(|condition| condition.as_bool() == Some(false))
}

pub(super) fn add(whole: &Site, rule: &DomainRule, writer: &mut RuleWriter, translator: &mut Translator) {
    let mut condition = Condition { rule, writer, translator, has_field: false };
    if rule.is_on_fields() {
        condition.within(whole);
        if !condition.has_field {
            writer.skip(whole, &rule.id(), "it applies to no field of a primitive type");
        }
    } else {
        let variables = vec![("message", whole.stored.read(&Absent::Impossible))];
        condition.add(whole.clone(), &rule.id(), &variables);
    }
}

struct Condition<'a, 'c> {
    rule: &'a DomainRule,
    writer: &'a mut RuleWriter<'c>,
    translator: &'a mut Translator,
    has_field: bool,
}

impl Condition<'_, '_> {
    /// Where the guard is an error, the rule does not apply.
    fn add(&mut self, site: Site, id: &str, variables: &Variables) {
        let guard = guard(self.rule, variables, self.translator);
        if is_false(&guard) {
            return;
        }
        self.has_field = true;
        let expression = self.rule.guard_and_expression().1;
        let holds = self.translator.condition(expression, variables);
        let promise = site.about(self.rule.doc.as_deref().filter(|doc| !doc.trim().is_empty()).unwrap_or(expression));
        if let Some(added) = self.writer.add(&site.when(guard), id, promise, holds)
            && self.rule.only_observes()
        {
            added.alerting.severity = Some(Severity::Info);
        }
    }

    /// Applies the rule to the fields at any depth of a value.
    fn within(&mut self, site: &Site) {
        if let Some((item, _)) = site.values() {
            self.within(&item);
        }
        for member in site.stored.members() {
            let own = site.member(member);
            match member.slot.innermost().column {
                Column::Record(_) => self.within(&own.when_not_null()),
                Column::Json { .. } => self.writer.skip(&own, &self.rule.id(), IN_JSON),
                _ if self.rule.covers(&member.tags) => self.field(site, member),
                _ => {}
            }
        }
    }

    fn field(&mut self, record: &Site, member: &Member) {
        let site = record.member(member);
        let id = self.rule.id();
        let leaf = member.slot.innermost();
        if !PRIMITIVES.contains(&leaf.type_name) {
            return;
        }
        let variables = |type_name, value| {
            let mut variables = field_variables(member, type_name);
            variables.extend([("value", value), ("message", record.stored.read(&Absent::Impossible))]);
            variables
        };
        if site.values().is_some() {
            if !is_false(&guard(self.rule, &field_variables(member, leaf.type_name), self.translator)) {
                self.has_field = true;
                self.writer.skip(&site, &id, "Confluent's clients fail no message for an item of a list or a map");
            }
        } else if leaf.absent == Absent::Zero {
            self.add(site.clone(), &id, &variables(leaf.type_name, site.stored.read(&leaf.absent)));
        } else {
            let present = variables(leaf.type_name, site.stored.read(&Absent::Impossible));
            self.add(site.clone().when_not_null(), &id, &present);
            // Only in Avro does a rule see a null, and only some clients show it one. An error there breaks nothing.
            let null = variables("NULL", Ok(Value::Null));
            if leaf.absent == Absent::NullOrUnset
                && matches!(self.writer.contract.origin, crate::Origin::Avro(_))
                && is_false(&self.translator.condition(self.rule.guard_and_expression().1, &null))
            {
                let is_null = site.stored.is_not_null().not();
                self.add(site.when(is_null), &format!("{id}.null"), &null);
            }
        }
    }
}

/// Adds the rules that stand on a value, and on all within it. They pass over what is missing.
pub(super) fn add_inline(site: &Site, slot: &Slot, writer: &mut RuleWriter, translator: &mut Translator) {
    let (site, absent) = match slot.absent {
        Absent::Zero => (site.clone(), &Absent::Zero),
        _ => (site.clone().when_not_null(), &Absent::Impossible),
    };
    for rule in &slot.rules {
        let id = format!("cel.{}", rule.name);
        if rule.expr.is_empty() {
            writer.skip(&site, &id, "it has no `expr`");
            continue;
        }
        let holds = translator.condition(&rule.expr, &[("this", site.stored.read(absent))]);
        writer.add(&site, &id, site.about(if rule.doc.is_empty() { &rule.expr } else { &rule.doc }), holds);
    }
    if let Column::Json { has_inline_rules: true } = slot.column {
        writer.skip(&site, "cel", IN_JSON);
    }
    if let Some((item, slot)) = site.values() {
        add_inline(&item, slot, writer, translator);
    }
    for member in site.stored.members() {
        add_inline(&site.member(member), &member.slot, writer, translator);
    }
}
