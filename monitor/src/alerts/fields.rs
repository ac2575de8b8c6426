//! Which fields a rule or a consumer reads.

use stipule_rules::{Consumer, Contract, RuleKind, paths_overlap as overlap};

/// Whether SQL spells the name as a whole word. A literal can pass for a name, which errs towards telling a consumer
/// and away from blaming a field.
pub fn spells(sql: &str, name: &str) -> bool {
    let sql = sql.to_lowercase();
    let name = name.to_lowercase();
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    sql.match_indices(&name)
        .any(|(at, _)| !sql[..at].ends_with(in_word) && !sql[at + name.len()..].starts_with(in_word))
}

fn names(sql: &str, path: &str) -> bool {
    path.split('.').all(|name| spells(sql, name.trim_end_matches("[]")))
}

/// Whether the rule's verdict depends on the field.
pub fn rule_reads(contract: &Contract, rule: &str, path: &str) -> bool {
    match contract.rules.iter().find(|named| named.name == rule).map(|named| &named.kind) {
        Some(RuleKind::Check { check, filter, .. }) => [check].into_iter().chain(filter).any(|sql| names(sql, path)),
        Some(RuleKind::Unique { fields, .. }) => fields.iter().any(|field| overlap(field, path)),
        Some(RuleKind::Learned(rule)) => {
            [&rule.aggregate].into_iter().chain(&rule.filter).chain(&rule.by).any(|sql| names(sql, path))
        }
        Some(_) => false,
        None if rule == "primary_key.unique" => contract.primary_key.iter().any(|field| overlap(field, path)),
        None => rule.rsplit_once('.').is_some_and(|(field, _)| overlap(field, path)),
    }
}

/// No affected field stands for whole messages, which every consumer reads.
pub fn consumer_reads(consumer: &Consumer, affected: &[String]) -> bool {
    let reads_all = match &consumer.sql {
        Some(sql) => selects_all(sql),
        None => consumer.fields.is_empty(),
    };
    let reads = |path: &String| {
        let top = path.split(['.', '[']).next().unwrap_or(path);
        consumer.fields.iter().any(|field| overlap(field, path))
            || consumer.sql.as_ref().is_some_and(|sql| spells(sql, top))
    };
    reads_all || affected.is_empty() || affected.iter().any(reads)
}

/// A `*` that is neither a product nor that of `count(*)`.
fn selects_all(sql: &str) -> bool {
    sql.match_indices('*').any(|(at, _)| {
        let before = sql[..at].trim_end().to_lowercase();
        [",", ".", "select", "distinct"].iter().any(|end| before.ends_with(end))
    })
}
