//! A view's `metric`: which of its columns become Prometheus gauges, and under what names.

use std::collections::HashSet;

use stipule_engine::{Name, RelationId, Snapshot};
use stipule_rules::{Mistake, Place, View, suggest};

pub struct Gauges {
    pub view: RelationId,
    /// Names with their columns: of the labels, and of the gauges.
    pub labels: Vec<(String, usize)>,
    pub values: Vec<(String, usize)>,
    place: Place,
}

/// With `_` for whatever Prometheus does not allow in a name.
fn plain(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

impl Gauges {
    pub fn of(view: &View, catalog: &Snapshot) -> Result<Option<Self>, Mistake> {
        let Some(metric) = &view.metric else { return Ok(None) };
        let Some(relation) = catalog.find(&Name::new("public", &view.name)) else { return Ok(None) };
        let refuse = |fault: String, hint: &str| {
            Mistake::error(&metric.place, format!("in the metric of `{}`: {fault}", view.name)).with_hint(hint)
        };
        let names = || relation.schema().fields().iter().map(|field| field.name().as_str());
        let column = |name: &str| {
            let found = names()
                .position(|other| other == name)
                .or_else(|| names().position(|other| other.eq_ignore_ascii_case(name)));
            let hint = suggest(name, names())
                .map_or("name the view's columns with AS".into(), |meant| format!("did you mean `{meant}`?"));
            match found {
                Some(column) if relation.is_masked(column) => Err(refuse(
                    format!("`{name}` is derived from PII"),
                    "a metric may count such values, but not show them",
                )),
                found => found.ok_or_else(|| refuse(format!("the view has no column `{name}`"), &hint)),
            }
        };
        let label = |name: &String| {
            let label = plain(name.trim_start_matches('_'));
            Ok((
                if label.starts_with(|c: char| c.is_ascii_alphabetic()) { label } else { format!("label_{label}") },
                column(name)?,
            ))
        };
        let value = |name: &String| {
            let column = column(name)?;
            match relation.schema().field(column).data_type() {
                kind if kind.is_numeric() || *kind == arrow::datatypes::DataType::Boolean => {
                    Ok((format!("stipule_custom_{}_{}", plain(&view.name), plain(name)), column))
                }
                _ => Err(refuse(format!("`{name}` is not a number"), "list it under `labels`")),
            }
        };
        let labels = metric.labels.iter().map(label).collect::<Result<_, _>>()?;
        let values = metric.values.iter().map(value).collect::<Result<_, _>>()?;
        Ok(Some(Self { view: relation.id(), labels, values, place: metric.place.clone() }))
    }

    /// Names that differ in SQL may be one name to Prometheus.
    pub fn clashes(all: &[Self]) -> Vec<Mistake> {
        let mut metrics = HashSet::new();
        let mut mistakes = Vec::new();
        for gauges in all {
            let mut labels = HashSet::new();
            let twice = gauges
                .values
                .iter()
                .filter(|(name, _)| !metrics.insert(name))
                .chain(gauges.labels.iter().filter(|(name, _)| !labels.insert(name)));
            mistakes.extend(twice.map(|(name, _)| {
                Mistake::error(&gauges.place, format!("the name `{name}` would be used twice"))
                    .with_hint("rename a view or a column")
            }));
        }
        mistakes
    }
}
