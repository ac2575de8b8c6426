//! The Data Contract Specification, which ODCS has replaced. Each of its models is a contract.

mod model;

use self::model::{FileState, read_model};
use super::odcs::{quality, server, sla, without_schema};
use super::table::{Check, Keys, Skip, TableDefinition, skip};
use super::{File, Loader, YamlNode, native};
use crate::{Contract, Deprecation, FieldType, Latency, Stated};

const KEYS: &[&str] = &[
    "dataContractSpecification",
    "id",
    "info",
    "models",
    "servers",
    "terms",
    "definitions",
    "servicelevels",
    "quality",
    "schema",
    "examples",
    "links",
    "tags",
];

pub(super) fn recognises(root: &YamlNode, _: &File) -> bool {
    root.has("dataContractSpecification")
}

pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Vec<Contract> {
    loader.known_keys(root, "the contract", KEYS, false);
    loader.needed(root, "the contract", "id");
    if let Some(info) = loader.needed(root, "the contract", "info") {
        loader.needed(info, "`info`", "title");
        loader.needed(info, "`info`", "version");
    }
    let mut shared = FileState::default();
    let mut tables = Vec::new();
    let models = loader.entries(root.get("models"));
    for &(name, key, model) in loader.few(&models, "models", root.place_of("models")) {
        let table = TableDefinition::closed(name, &key.place);
        tables.push((read_model(table, model, root, file, &mut shared, loader), model));
    }
    if tables.is_empty() {
        tables.push((without_schema(root.text_of("id"), root, file, loader), root));
    }
    let servers: Vec<_> =
        loader.entries(root.get("servers")).into_iter().map(|(name, _, server)| (name, server)).collect();
    let kafka = server::kafka(&servers, loader);
    let names: Vec<_> = tables.iter().map(|(table, _)| table.contract.name.clone()).collect();
    let finished = tables.into_iter().map(|(mut table, model)| {
        describe_contract(&mut table.contract, root, model);
        server::apply(&mut table.contract, kafka, names.len() == 1, loader);
        service_levels(&mut table, root, &names, loader);
        older_quality(&mut table, root, file, loader);
        native::finish_table(table, model.get("config").and_then(|config| config.get("stipule")), loader)
    });
    finished.collect()
}

fn describe_contract(contract: &mut Contract, root: &YamlNode, model: &YamlNode) {
    let info = |key| root.get("info")?.string_of(key);
    contract.version = info("version");
    contract.owner = info("owner");
    contract.description = model.string_of("description").or(info("description"));
    if let Some(tags) = root.get("tags") {
        contract.facts.insert("tags".into(), tags.to_json());
    }
    let notice = root.get("terms").and_then(|terms| sla::length(terms.text_of("noticePeriod")?, "").ok());
    contract.deprecation = notice.map(|notice| Deprecation {
        notice_period_days: u32::try_from(notice.as_secs() / 86_400).unwrap_or(u32::MAX),
        breaking_changes: Vec::new(),
    });
}

fn service_levels(table: &mut TableDefinition, root: &YamlNode, models: &[String], loader: &mut Loader) {
    let mut levels = loader.entries(root.get("servicelevels"));
    // Freshness chooses the event time.
    levels.sort_by_key(|(name, ..)| *name != "freshness");
    for &(name, key, level) in loader.few(&levels, "service levels", root.place_of("servicelevels")) {
        let keys = Keys::of(level);
        keys.descriptive(&["description"]);
        let element = keys.text("timestampField").or_else(|| keys.text("sourceTimestampField"));
        let own = element.and_then(|element| sla::column_of(element, std::slice::from_ref(&table.contract.name)));
        if own.is_none() && element.is_some_and(|element| sla::column_of(element, models).is_some()) {
            continue;
        }
        let column = own.or(element);
        let check = Check::new(Some("sla"), name, None, &key.place);
        let threshold = || keys.text("threshold").map_or_else(|| skip("it has no threshold"), |it| sla::length(it, ""));
        table.enforce([check], &keys, |table, check| match name {
            "freshness" => table.freshness(&check, column, threshold()?),
            "latency" => latency(table, &check, &keys, column, threshold()?),
            "retention" => sla::retention(&mut table.contract, level.text_of("period").unwrap_or("36500 days")),
            _ => {
                let figure = ["percentage", "interval", "responseTime"].iter().find_map(|key| level.text_of(key));
                skip(crate::Skipped::with_figure("messages do not show it", figure.unwrap_or_default()))
            }
        });
    }
}

/// From one field to another, or else from a field to the Kafka timestamp.
fn latency(
    table: &mut TableDefinition,
    check: &Check,
    keys: &Keys,
    source: Option<&str>,
    max: std::time::Duration,
) -> Result<(), Skip> {
    let Some(source) = source.filter(|_| !max.is_zero()) else { return skip("it needs a `sourceTimestampField`") };
    let Some(processed) = keys.text("processedTimestampField") else {
        table.event_time(source)?;
        table.contract.sla.latency = Some(Stated::new(Latency { max }, &check.place));
        return Ok(());
    };
    let processed = sla::column_of(processed, std::slice::from_ref(&table.contract.name)).unwrap_or(processed);
    if [source, processed]
        .iter()
        .any(|name| !table.field(name, None).is_ok_and(|field| field.kind == FieldType::Timestamp))
    {
        return skip("its two fields are not both timestamps of this model");
    }
    let source = table.column(source)?;
    let processed = table.column(processed)?;
    let passes = format!("{processed} <= {source} + INTERVAL '{} seconds'", max.as_secs_f64());
    table.rows(&Check { id: "latency".into(), ..check.clone() }, &passes)
}

/// Before 1.1, checks for another engine and a schema in another language stood beside the models.
fn older_quality(table: &mut TableDefinition, root: &YamlNode, file: &File, loader: &mut Loader) {
    if let Some(schema) = root.get("schema") {
        table.skip("schema", "only `models` is read: load this schema as a file of its own", &schema.place);
    }
    let Some(node) = root.get("quality") else { return };
    let engine = node.text_of("type").unwrap_or_default();
    let specification = match node.get("specification") {
        // Suites are listed by model.
        Some(suites) if engine == "great-expectations" => suites.get(&table.contract.name),
        specification => specification,
    };
    let Some(specification) = specification else { return };
    let check = Check::new(None, "quality", None, &node.place);
    let outcome = match specification.text_of("$ref").map(|name| loader.include(file, name, &specification.place)) {
        Some(Err(mistake)) => Err(mistake.into()),
        Some(Ok(other)) => {
            loader.tree(&other).map_or(Ok(()), |tree| quality::custom(table, &check, engine, &tree, None))
        }
        None => quality::custom(table, &check, engine, specification, None),
    };
    table.settle_check(&check, outcome);
}
