//! Service levels.

use std::time::Duration;

use serde_json::json;

use crate::model::number::{parse_count, parse_share};
use crate::read::table::{Check, Keys, Skip, TableDefinition, skip};
use crate::read::{Loader, YamlNode, quoted};
use crate::{Contract, Skipped, Stated, Volume, VolumeBounds, parse_duration};

const FIGURES: &[&str] = &["value", "unit", "valueExt"];
/// Those that choose the objective and its field, and those that change no verdict.
const DESCRIPTIVE: &[&str] = &[
    "property",
    "element",
    "id",
    "driver",
    "description",
    "scheduler",
    "schedule",
    "customProperties",
    "authoritativeDefinitions",
];

/// Each property under the name of its objective, with `frequency` last.
pub(super) fn properties<'n>(root: &'n YamlNode, loader: &mut Loader) -> Vec<(String, &'n YamlNode)> {
    let mut found = Vec::new();
    let levels = loader.list(root.get("slaProperties"));
    for node in loader.few(levels, "service levels", root.place_of("slaProperties")) {
        if loader.map(node, "a service level", &[DESCRIPTIVE, FIGURES].concat()).is_none() {
            continue;
        }
        if !node.has("value") {
            loader.needed(node, "this service level", "value");
        }
        let Some(name) = loader.needed_text(node, "this service level", "property") else { continue };
        let objective = match name.to_lowercase().as_str() {
            "latency" | "ly" | "freshness" => "freshness",
            "frequency" | "fy" => "frequency",
            "throughput" | "th" => "volume",
            "errorrate" | "er" => "validity",
            "retention" | "re" => "retention",
            _ => &name,
        };
        found.push((objective.to_owned(), node));
    }
    found.sort_by_key(|(objective, _)| objective == "frequency");
    found
}

/// Applies each level that is about this table, or about none of those named `tables`.
pub(super) fn apply(
    table: &mut TableDefinition,
    levels: &[(String, &YamlNode)],
    default_element: Option<&str>,
    tables: &[String],
) {
    for (objective, node) in levels {
        let elements: Vec<_> =
            node.text_of("element").or(default_element).unwrap_or_default().split(',').map(str::trim).collect();
        let own = elements.iter().find_map(|element| column_of(element, &table.other_names));
        if own.is_none() && elements.iter().any(|element| column_of(element, tables).is_some()) {
            continue;
        }
        let column = Some(own.unwrap_or(elements[0])).filter(|column| !column.is_empty());
        let check = Check::new(Some("sla"), objective, None, &node.place);
        let keys = Keys::of(node);
        keys.descriptive(DESCRIPTIVE);
        let value = keys.text("value").unwrap_or_default();
        let unit = keys.text("unit").unwrap_or_default();
        keys.harmless("valueExt", &[value]);
        table.enforce([check], &keys, |table, check| match objective.as_str() {
            "frequency" if table.contract.sla.freshness.is_some() => {
                skip("`latency` already says how old the data may be")
            }
            "freshness" | "frequency" => length(value, unit).and_then(|max| table.freshness(&check, column, max)),
            "volume" => throughput(&mut table.contract, node, value, unit),
            "validity" => error_rate(&mut table.contract, node, value, unit),
            "retention" => {
                retention(&mut table.contract, &format!("{value} {}", if unit == "m" { "months" } else { unit }))
            }
            _ => skip(Skipped::with_figure("messages do not show it", &format!("{value} {unit}"))),
        });
    }
}

/// The rest of an element that starts with one of these tables' names.
pub(in crate::read) fn column_of<'e>(element: &'e str, tables: &[String]) -> Option<&'e str> {
    tables.iter().find_map(|table| match element.strip_prefix(table)? {
        "" => Some(""),
        rest => rest.strip_prefix('.'),
    })
}

/// A length of time, in which a month is 30 days and a year 365.
pub(in crate::read) fn length(value: &str, unit: &str) -> Result<Duration, Skip> {
    let text = format!("{value} {unit}").trim().to_lowercase();
    let (number, unit) = match text.strip_prefix('p').filter(|iso| !iso.contains('t')) {
        Some(iso) if iso.ends_with('m') => (iso.trim_end_matches('m'), "months"),
        iso => {
            let text = iso.unwrap_or(&text);
            text.split_at(text.find(char::is_alphabetic).unwrap_or(0))
        }
    };
    let days = match unit {
        "y" | "yr" | "yrs" | "year" | "years" => 365.0,
        "mo" | "month" | "months" => 30.0,
        _ => return parse_duration(&text).map_err(Skip::from),
    };
    let count: f64 = number.trim().parse().map_err(|_| Skip(format!("{} is not a length of time", quoted(&text))))?;
    parse_duration(&format!("{} days", count * days)).map_err(Skip::from)
}

/// Keeps the period as a fact of the catalog.
pub(in crate::read) fn retention(contract: &mut Contract, period: &str) -> Result<(), Skip> {
    let days = length(period, "")?.as_secs() / 86_400;
    contract.facts.insert("compliance".into(), json!({"retention_days": days}));
    skip(Skipped::with_figure(
        "retention is a setting of the topic, which messages do not show",
        &format!("{days} days"),
    ))
}

/// At least `value` messages in each `unit`, such as `h`, `events/s` or `rows per minute`.
fn throughput(contract: &mut Contract, node: &YamlNode, value: &str, unit: &str) -> Result<(), Skip> {
    let (counted, period) = unit.rsplit_once('/').or(unit.rsplit_once("per ")).unwrap_or(("", unit));
    let counts_messages =
        ["", "message", "msg", "event", "row", "record"].contains(&counted.trim().to_lowercase().trim_end_matches('s'));
    let rate = parse_count(value).zip(length("1", period).ok());
    let Some((count, per)) = rate.filter(|_| counts_messages && contract.sla.volume.is_none()) else {
        return skip("only one throughput is checked, in messages for a unit of time, such as `events/s`");
    };
    // A rate for each second is meant on average, and not for every second.
    let times = u32::try_from(contract.window().as_nanos() / per.as_nanos().max(1)).unwrap_or(1).max(1);
    let min = count.saturating_mul(times.into()).min(i64::MAX as u64);
    let level = Volume::Bounds(VolumeBounds { min: Some(min), max: None, per: Some(per * times), baseline: None });
    contract.sla.volume = Some(Stated::new(level, &node.place));
    Ok(())
}

fn error_rate(contract: &mut Contract, node: &YamlNode, value: &str, unit: &str) -> Result<(), Skip> {
    let is_percent = (unit == "%" || unit.to_lowercase().starts_with("percent")) && !value.ends_with('%');
    let rate = parse_share(&format!("{value}{}", if is_percent { "%" } else { "" }))?;
    if contract.sla.validity.is_some() {
        return skip("a contract has one error rate");
    }
    contract.sla.validity = Some(Stated::new(rate.rest(), &node.place));
    Ok(())
}
