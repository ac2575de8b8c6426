//! The freshness of a source's table, which dbt merges with that of the source.

use super::names::Subject;
use crate::read::YamlNode;
use crate::read::table::{Check, Keys, Reading, Skip, TableDefinition, skip};
use crate::{Severity, parse_duration};

const LEVELS: [(&str, Severity); 2] = [("error_after", Severity::Critical), ("warn_after", Severity::Warning)];

pub(super) fn add(table: &mut TableDefinition, node: &YamlNode, source: Option<&YamlNode>) {
    let layers: Vec<_> =
        source.into_iter().chain([node]).flat_map(|owner| [Some(owner), owner.get("config")]).flatten().collect();
    let Some(stated) = merged(&layers) else { return };
    let loaded_at = layers.iter().rev().find(|layer| layer.has("loaded_at_field") || layer.has("loaded_at_query"));
    for (level, severity) in LEVELS {
        let Some(after) = stated.get(level).filter(|after| after.get("count").is_some()) else { continue };
        let id = format!("freshness_{level}");
        let check = Check { severity: Some(severity), ..Check::new(Some("sla"), &id, None, &after.place) };
        let keys = Keys::of(&stated);
        let after = keys.within(level);
        // The other level is a check of its own, and `build_after` schedules a model.
        keys.descriptive(&["error_after", "warn_after", "build_after"]);
        table.enforce([check], &keys, |table, mut check| {
            let count = after.text("count").unwrap_or_default();
            let max = parse_duration(&format!("{count} {}", after.text("period").unwrap_or_default()))?;
            if loaded_at.is_some_and(|layer| layer.get("loaded_at_query").is_some()) {
                return skip("its `loaded_at_query` is a query that only dbt can run");
            }
            table.filter(&mut check, keys.text("filter"))?;
            match loaded_at.and_then(|layer| layer.text_of("loaded_at_field")).map(|field| Subject::of(field, false)) {
                Some(Subject::Expression(sql)) => of_expression(table, &check, &sql, max),
                column => table.freshness(&check, column.as_ref().map(Subject::name), max),
            }
        });
    }
}

pub(super) fn of_expression(
    table: &mut TableDefinition,
    check: &Check,
    sql: &str,
    max: std::time::Duration,
) -> Result<(), Skip> {
    let time = table.expression_as(sql, None, Reading::Timestamp)?;
    table.newest_value(check, &time, max)
}

/// Each layer's keys take the place of the earlier ones, and `freshness: null` that of them all.
fn merged(layers: &[&YamlNode]) -> Option<YamlNode> {
    let mut merged: Option<YamlNode> = None;
    for stated in layers.iter().filter_map(|layer| layer.entry("freshness")) {
        merged = match merged {
            _ if stated.is_null() => None,
            Some(earlier) => Some(earlier.overlaid(stated)),
            None => Some(stated.clone()),
        };
    }
    merged
}
