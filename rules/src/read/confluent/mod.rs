//! Confluent's data contracts: the rule set of a subject's version, and the rules that stand in a schema.

mod annotations;
mod conditions;
mod rule_set;
mod transforms;

use self::rule_set::{Phase, RuleSet};
use super::cel::{Column, RuleWriter, Site, Slot, Translator};
use super::{File, Loader};
use crate::{Contract, Origin};
pub(super) use transforms::skip_constraints_on_ciphertext;

/// Adds the rules of a file that is no Protobuf. That reader calls [`add_rules_of`] itself.
pub(super) fn add_rules(contracts: &mut [Contract], file: &File, loader: &mut Loader) {
    for contract in contracts.iter_mut().filter(|contract| !matches!(contract.origin, Origin::Protobuf { .. })) {
        if file.rule_set.is_none() && (!annotations::has_inline_rules(contract) || has_had_rules(contract)) {
            continue;
        }
        let (mut root, unplaced) = annotations::read(contract, file);
        let mut writer = RuleWriter::new(contract);
        add_rules_of(&mut root, file, &mut writer, &mut Translator::default(), loader);
        let site = Site::message(&root, &writer.contract.place);
        for rule in unplaced {
            writer.skip(&site, &format!("cel.{}", rule.name), "it stands on a part of the schema that is no field");
        }
    }
}

/// A contract has had the rules of the file that it names as its `schema`.
fn has_had_rules(contract: &Contract) -> bool {
    let mut names = contract.rules.iter().map(|rule| &rule.name).chain(contract.skipped.iter().map(|it| &it.slo));
    names.any(|name| name.split('.').any(|part| part == "cel"))
}

/// Also marks the fields of `root` that a producer changes before it sends them.
pub(super) fn add_rules_of(
    root: &mut Slot,
    file: &File,
    writer: &mut RuleWriter,
    translator: &mut Translator,
    loader: &mut Loader,
) {
    let place = writer.contract.place.clone();
    let rule_set = RuleSet::read(file.rule_set.as_ref());
    if rule_set.encrypts_payload {
        let hint = "stipule has no keys; give it a topic that holds the messages in the clear";
        loader.error(&file.whole(), "this subject's messages are encrypted whole, so they cannot be checked", hint);
    }
    let whole = Site::message(root, &place);
    for (name, reason) in &rule_set.unchecked {
        writer.skip(&whole, &format!("cel.{name}"), reason);
    }
    let is_encryption = |rule: &&rule_set::DomainRule| rule.is_encryption() && rule.runs_on(Phase::Write);
    for rule in rule_set.rules.iter().filter(is_encryption) {
        transforms::mark_encrypted(&whole, rule, writer.contract);
        transforms::hide(root, rule, translator);
    }
    // Writers run the rules in order, and readers in reverse. So for both, the transforms that are listed after a
    // condition lie between it and the topic.
    let mut as_read = root.clone();
    let mut seen_by = Vec::new();
    for rule in rule_set.rules.iter().rev() {
        if !rule.is_transform() {
            seen_by.push((rule, if rule.runs_on(Phase::Write) { root.clone() } else { as_read.clone() }));
            continue;
        }
        for (phase, message) in [(Phase::Write, &mut *root), (Phase::Read, &mut as_read)] {
            if rule.runs_on(phase) {
                transforms::hide(message, rule, translator);
            }
        }
    }
    for (rule, seen) in seen_by.into_iter().rev() {
        match seen.column {
            Column::Record(_) => conditions::add(&Site::message(&seen, &place), rule, writer, translator),
            _ => writer.skip(&whole, &rule.id(), "the subject is no Avro record, Protobuf message or JSON object"),
        }
    }
    conditions::add_inline(&Site::message(root, &place), root, writer, translator);
}
