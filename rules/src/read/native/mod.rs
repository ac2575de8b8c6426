//! stipule's own format.

mod field;
mod rule;
mod schema;
mod sla;
mod source;

use std::collections::{BTreeMap, HashSet};

pub(super) use self::field::extend_field;
pub(crate) use self::source::is_topic;
use super::expect::one_or_many;
use super::paths::{Paths, set_primary_key};
use super::validate::bound_paths;
use super::{File, Node, Reading, quoted};
use crate::{Consumer, Contract, Deprecation, Example, Skipped, View, ViewMetric, suggest};

const KEYS: &[&str] = &[
    "name",
    "schema",
    "version",
    "description",
    "domain",
    "owner",
    "oncall",
    "runbook",
    "mode",
    "source",
    "unknown_fields",
    "fields",
    "primary_key",
    "rules",
    "distribution",
    "sla",
    "overrides",
    "views",
    "consumers",
    "examples",
    "quarantine",
    "environments",
    "compatibility",
    "deprecation",
    "deprecation_started_at",
    "compliance",
    "tags",
    "skipped",
];
const ENVIRONMENT_KEYS: &[&str] = &["source", "sla", "mode", "quarantine", "overrides", "oncall"];
const VIEW_KEYS: &[&str] = &["name", "sql", "metric", "description"];
const METRIC_KEYS: &[&str] = &["labels", "values"];
const CONSUMER_KEYS: &[&str] = &["name", "notify", "fields", "sql", "description"];
const EXAMPLE_KEYS: &[&str] = &["message", "violates", "description"];
const DEPRECATION_KEYS: &[&str] = &["notice_period_days", "breaking_changes"];
const SKIPPED_KEYS: &[&str] = &["slo", "reason"];

/// It is asked last, and takes a contract with a mistyped key too, so that the mistake is named.
pub(super) fn recognises(root: &Node, file: &File) -> bool {
    let has_schema = root.entries().any(|(key, ..)| suggest(key, ["schema"]).is_some());
    let has_own_key = ["sla", "rules", "oncall", "runbook", "unknown_fields", "source", "fields", "owner"]
        .iter()
        .any(|key| root.has(key));
    if file.has_extension("json") {
        // A sample message may have a key or two of the same name.
        return root.has("schema")
            && !root.has("payload")
            && (root.has("name") || root.get("schema").is_some_and(Node::is_list));
    }
    has_schema || root.has("name") && has_own_key
}

pub(super) fn read(root: &Node, file: &File, reading: &mut Reading<'_>) -> Vec<Contract> {
    reading.map(root, "the contract", KEYS);
    let name = reading.needed(root, "the contract", "name");
    let mut contract = Contract {
        name: reading.text(name).unwrap_or_else(|| file.stem()),
        place: name.map_or(&root.place, |name| &name.place).clone(),
        ..Contract::default()
    };
    schema::read(&mut contract, root, file, reading);
    apply(&mut contract, root, reading);
    vec![contract]
}

/// Adds the native keys that a contract in another format carries.
pub(super) fn extend(contract: &mut Contract, keys: &Node, reading: &mut Reading<'_>) {
    if reading.map(keys, "the keys for stipule", &KEYS[2..]).is_some() {
        field::refine_all(&mut contract.fields, keys.get("fields"), reading);
        apply(contract, keys, reading);
    }
}

/// Every key but the name and the schema. What is not given stays as it is.
fn apply(contract: &mut Contract, root: &Node, reading: &mut Reading<'_>) {
    bound_paths(contract, reading);
    describe(contract, root, reading);
    set(&mut contract.unknown_fields, reading.variant(root.get("unknown_fields"), "a policy"));
    set(&mut contract.compatibility, reading.variant(root.get("compatibility"), "a compatibility"));
    if let Some(key) = root.get("primary_key") {
        let key = field_list(key, "primary_key", &Paths::of(contract), reading);
        set_primary_key(contract, key);
    }
    let paths = Paths::of(contract);
    let rules = rule::read_all(root, &paths, reading);
    let consumers: Vec<_> =
        reading.list(root.get("consumers")).iter().filter_map(|node| consumer(node, &paths, reading)).collect();
    contract.rules.extend(rules);
    contract.consumers.extend(consumers);
    contract.views.extend(reading.list(root.get("views")).iter().filter_map(|node| view(node, reading)));
    contract.examples.extend(reading.list(root.get("examples")).iter().filter_map(|node| example(node, reading)));
    contract.skipped.extend(reading.list(root.get("skipped")).iter().filter_map(|node| skipped(node, reading)));
    if let Some(node) = reading.map(root.get("deprecation"), "`deprecation`", DEPRECATION_KEYS) {
        let days = reading.count(node.get("notice_period_days")).unwrap_or(0);
        let notice_period_days = u32::try_from(days).unwrap_or(u32::MAX);
        let breaking_changes = reading.texts(node.get("breaking_changes"));
        contract.deprecation = Some(Deprecation { notice_period_days, breaking_changes });
    }
    deploy_in_environment(contract, root, reading);
}

fn describe(contract: &mut Contract, root: &Node, reading: &mut Reading<'_>) {
    let texts = [
        ("version", &mut contract.version),
        ("description", &mut contract.description),
        ("domain", &mut contract.domain),
        ("owner", &mut contract.owner),
        ("runbook", &mut contract.runbook),
    ];
    for (key, value) in texts {
        set_some(value, reading.text(root.get(key)));
    }
    set_some(&mut contract.deprecation_started_at, reading.date(root.get("deprecation_started_at")));
    contract.facts.extend(facts(root));
}

/// Applies the chosen environment, and reads the others for their mistakes.
fn deploy_in_environment(contract: &mut Contract, root: &Node, reading: &mut Reading<'_>) {
    const MAX_ENVIRONMENTS: usize = 64;
    let environments = reading.entries(root.get("environments"));
    if let Some((_, key, _)) = environments.get(MAX_ENVIRONMENTS) {
        reading.error(&key.place, format!("there are more than {MAX_ENVIRONMENTS} environments"), "remove some");
    }
    let mut chosen = None;
    for (name, _, keys) in environments.into_iter().take(MAX_ENVIRONMENTS) {
        reading.environments.insert(name.into());
        if keys.is_null() || reading.map(keys, "an environment", ENVIRONMENT_KEYS).is_none() {
            continue;
        }
        let mut deployed = contract.clone();
        deploy(&mut deployed, &overlay(root, keys), reading);
        if reading.options.environment.as_deref() == Some(name) {
            chosen = Some(deployed);
        }
    }
    deploy(contract, root, reading);
    set(contract, chosen);
}

/// The contract's keys under an environment's. Where both have a map, such as `sla`, the entries are merged.
fn overlay(root: &Node, environment: &Node) -> Node {
    let merged = environment.entries().map(|(name, key, value)| match root.get(name) {
        Some(base) if base.is_map() && value.is_map() => (key.clone(), base.overlaid(value)),
        _ => (key.clone(), value.clone()),
    });
    root.overlaid(&Node { value: super::node::Value::Map(merged.collect()), place: environment.place.clone() })
}

/// The keys that an environment may change.
fn deploy(contract: &mut Contract, root: &Node, reading: &mut Reading<'_>) {
    set_some(&mut contract.oncall, handle(root.get("oncall"), reading));
    set(&mut contract.mode, reading.variant(root.get("mode"), "a mode"));
    source::read(contract, root.get("source"), reading);
    source::quarantine(contract, root, reading);
    sla::read(contract, root.get("sla"), reading);
    for (slo, key, node) in reading.entries(root.get("overrides")) {
        if let Some(node) = reading.map(node, "an override", rule::ALERTING_KEYS) {
            contract.overrides.push((slo.into(), rule::alerting(node, reading), key.place.clone()));
        }
    }
}

fn set<T>(value: &mut T, given: Option<T>) {
    if let Some(given) = given {
        *value = given;
    }
}

fn set_some<T>(value: &mut Option<T>, given: Option<T>) {
    set(value, given.map(Some));
}

fn facts(node: &Node) -> BTreeMap<String, serde_json::Value> {
    let facts = node.entries().filter(|(key, ..)| matches!(*key, "tags" | "compliance") || key.starts_with("x-"));
    facts.map(|(key, _, value)| (key.into(), value.to_json())).collect()
}

/// A name that the config routes. A contract cannot choose where pages go.
fn handle(node: Option<&Node>, reading: &mut Reading<'_>) -> Option<String> {
    let handle = reading.text(node)?;
    if handle.contains("://") {
        // A webhook's address is a secret, so its line is not shown.
        let place = crate::Place { text: "".into(), ..node?.place.clone() };
        let hint = "write a handle such as \"@orders-oncall\", and give its receiver the URL in stipule.yaml";
        reading.error(&place, "a contract names a receiver, never a URL", hint);
        return None;
    }
    Some(handle)
}

/// The text under `name`, which is not blank and fits on a line.
fn name_of(node: &Node, what: &str, reading: &mut Reading<'_>) -> Option<String> {
    let name = reading.needed(node, what, "name");
    let is_name = |text: &&str| !text.trim().is_empty() && !text.contains(char::is_control);
    reading.scalar(name, "a name", "use letters, digits and `_`", |text| Some(text).filter(is_name).map(String::from))
}

/// One or more distinct paths, each of a field with a single value.
fn field_list(node: &Node, purpose: &str, paths: &Paths<'_>, reading: &mut Reading<'_>) -> Vec<String> {
    if node.is_list() && node.items().is_empty() {
        reading.error(&node.place, format!("`{purpose}` names no field"), "list its fields, or remove it");
    }
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    for item in one_or_many(Some(node)) {
        let Some(path) = reading.text(item) else { continue };
        if !seen.insert(path.clone()) {
            reading.error(&item.place, format!("{} is listed twice", quoted(&path)), "remove one");
        } else if reading.report(paths.single(&path, purpose, &item.place)).is_some() {
            found.push(path);
        }
    }
    found
}

fn view(node: &Node, reading: &mut Reading<'_>) -> Option<View> {
    reading.map(node, "a view", VIEW_KEYS)?;
    let name = name_of(node, "this view", reading);
    let metric = reading.map(node.get("metric"), "`metric`", METRIC_KEYS).map(|metric| {
        let values = reading.needed(metric, "this metric", "values");
        ViewMetric {
            labels: reading.texts(metric.get("labels")),
            values: reading.texts(values),
            place: metric.place.clone(),
        }
    });
    let sql = reading.needed(node, "this view", "sql")?;
    Some(View { sql: reading.text(sql)?, name: name?, metric, place: sql.place.clone() })
}

fn consumer(node: &Node, paths: &Paths<'_>, reading: &mut Reading<'_>) -> Option<Consumer> {
    reading.map(node, "a consumer", CONSUMER_KEYS)?;
    for field in one_or_many(node.get("fields")) {
        if let Some(path) = field.text() {
            reading.report(paths.any(path, &field.place));
        }
    }
    Some(Consumer {
        notify: handle(node.get("notify"), reading),
        fields: reading.texts(node.get("fields")),
        sql: reading.text(node.get("sql")),
        place: node.get("sql").unwrap_or(node).place.clone(),
        name: name_of(node, "this consumer", reading)?,
    })
}

fn example(node: &Node, reading: &mut Reading<'_>) -> Option<Example> {
    reading.map(node, "an example", EXAMPLE_KEYS)?;
    let violates = reading.texts(node.get("violates"));
    let message = reading.needed(node, "this example", "message")?;
    // Text is the payload itself, which is how to give one that cannot be decoded.
    let message = message.text().map_or_else(|| message.to_json().to_string(), String::from);
    Some(Example { message, violates, place: node.place.clone() })
}

fn skipped(node: &Node, reading: &mut Reading<'_>) -> Option<Skipped> {
    reading.map(node, "a skipped objective", SKIPPED_KEYS)?;
    let [slo, reason] = ["slo", "reason"].map(|key| {
        let value = reading.needed(node, "this skipped objective", key);
        reading.text(value)
    });
    Some(Skipped { slo: slo?, reason: reason?, place: node.place.clone() })
}
