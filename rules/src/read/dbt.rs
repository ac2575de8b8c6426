//! dbt's property files. Each model, seed, snapshot and source table is a contract, with its tests and constraints.

use std::rc::Rc;
use std::time::Duration;

use super::constraint::{self, End};
use super::expect::{one_or_many, parse_flag, texts};
use super::node::Value;
use super::table::{
    Check, Skip, TableDefinition, Threshold, implied_by_bound, implied_type, is_sensitive, severity, skip,
};
use super::{File, Loader, YamlNode, expectations, native, quoted};
use crate::model::number::parse_share;
use crate::{Contract, Field, Severity, UnknownFields, parse_duration};

const SECTIONS: [&str; 4] = ["models", "seeds", "snapshots", "sources"];
/// The keys of a test that are no arguments of it.
const TEST_KEYS: [&str; 14] = [
    "name",
    "test_name",
    "description",
    "config",
    "arguments",
    "column_name",
    "severity",
    "where",
    "error_if",
    "warn_if",
    "enabled",
    "tags",
    "meta",
    "store_failures",
];

pub(super) fn recognises(root: &YamlNode, _: &File) -> bool {
    SECTIONS.iter().any(|section| root.items_of(section).first().is_some_and(|first| first.has("name")))
        && !root.has("schema")
}

pub(super) fn read(root: &YamlNode, _: &File, loader: &mut Loader) -> Vec<Contract> {
    let mut contracts = Vec::new();
    for section in SECTIONS {
        for node in loader.list(root.get(section)) {
            match section {
                "sources" => contracts.extend(
                    loader.list(node.get("tables")).iter().filter_map(|table| model(table, Some(node), loader)),
                ),
                _ => contracts.extend(model(node, None, loader)),
            }
        }
    }
    contracts
}

/// A setting stands beside the name, or under `config`.
fn setting<'n>(node: &'n YamlNode, key: &str) -> Option<&'n YamlNode> {
    node.get("config").and_then(|config| config.entry(key)).or(node.entry(key))
}

fn is_on(node: Option<&YamlNode>) -> Option<bool> {
    parse_flag(node?.text()?)
}

fn meta<'n>(node: &'n YamlNode, key: &str) -> Option<&'n YamlNode> {
    setting(node, "meta")?.get(key)
}

fn model(node: &YamlNode, source: Option<&YamlNode>, loader: &mut Loader) -> Option<Contract> {
    let name = loader.needed(node, "this model", "name")?;
    let mut table = TableDefinition::open(&loader.text(name)?, &name.place);
    table.contract.description = node.string_of("description");
    table.contract.owner = meta(node, "owner").and_then(YamlNode::text).map(String::from);
    if let Some(tags) = setting(node, "tags") {
        table.contract.facts.insert("tags".into(), tags.to_json());
    }
    if is_on(setting(node, "contract").and_then(|contract| contract.get("enforced"))) == Some(true) {
        table.contract.unknown_fields = UnknownFields::Forbid;
    }
    if let Some(versions) = node.get("versions") {
        table.skip("versions", "only the columns that all versions share are read", &versions.place);
    }
    let mut owners = Vec::new();
    for column in loader.list(node.get("columns")) {
        let Some(name) = loader.needed_text(column, "this column", "name") else { continue };
        declare(table.add_column(&name, column.text_of("data_type"), &column.place), column, loader);
        owners.push((Some(name), column));
    }
    owners.push((None, node));
    let mut tests = Vec::new();
    for (column, owner) in &owners {
        for node in loader.list(owner.get("constraints")) {
            add_constraint(&mut table, node, column.as_deref());
        }
        let own = ["data_tests", "tests"].into_iter().flat_map(|key| loader.list(owner.get(key)));
        tests.extend(own.map(|node| DbtTest::new(node, column.as_deref())));
        misspelled(owner, loader);
    }
    tests.sort_by_key(|test| !expectations::states_type(test.kind));
    for test in &tests {
        test.add(&mut table);
    }
    freshness(&mut table, node, source);
    Some(table.finish(meta(node, "stipule"), loader))
}

fn declare(field: &mut Field, column: &YamlNode, loader: &mut Loader) {
    field.description = column.string_of("description");
    let mut labels =
        one_or_many(setting(column, "tags")).iter().chain(meta(column, "classification")).filter_map(YamlNode::text);
    field.pii = is_on(meta(column, "contains_pii").or(meta(column, "pii"))).unwrap_or_else(|| labels.any(is_sensitive));
    if let Some(keys) = meta(column, "stipule") {
        native::extend_field(field, keys, loader);
    }
}

/// dbt has many keys that check nothing, so only one that looks like a mistyped check is reported.
fn misspelled(node: &YamlNode, loader: &mut Loader) {
    let checking = ["tests", "data_tests", "constraints", "columns", "data_type"];
    for (name, key, _) in node.entries().filter(|(name, ..)| !checking.contains(name)) {
        if let Some(near) = crate::suggest(name, checking) {
            loader.warn(&key.place, format!("the key {} is not read", quoted(name)), format!("did you mean `{near}`?"));
        }
    }
}

/// The last name in `ref('orders')`, `source('shop', 'orders')` or `shop.orders`.
fn model_named(reference: &str) -> &str {
    let quoted_names = reference.split(['\'', '"']).skip(1).step_by(2);
    quoted_names.last().unwrap_or_else(|| reference.rsplit('.').next().unwrap_or(reference)).trim()
}

fn add_constraint(table: &mut TableDefinition, node: &YamlNode, column: Option<&str>) {
    let kind = node.text_of("type").unwrap_or("constraint");
    let check = Check::new(column, kind, node.text_of("name"), &node.place);
    let columns = column.map_or_else(|| texts(node.get("columns")), |column| vec![column.into()]);
    let expression = node.text_of("expression").unwrap_or_default();
    let outcome = match kind {
        "not_null" => columns.iter().try_for_each(|column| table.require(column)),
        "unique" => table.duplicates(&check, &columns),
        "primary_key" => table.primary_key(&[table.contract.primary_key.clone(), columns].concat()),
        "check" => table.expression(expression, column).and_then(|passes| table.rows(&check, &passes)),
        "foreign_key" => match (node.text_of("to"), expression.rsplit_once('(')) {
            (Some(to), _) => table.references(&check, &columns, model_named(to), &texts(node.get("to_columns"))),
            (_, Some((to, names))) => {
                let names: Vec<_> =
                    names.trim_end_matches([')', ' ']).split(',').map(|name| name.trim().into()).collect();
                table.references(&check, &columns, model_named(to), &names)
            }
            _ => skip("it does not say what it refers to"),
        },
        _ => skip(format!("{} is not a constraint that stipule checks", quoted(kind))),
    };
    table.settle_check(&check, outcome);
}

fn period(count: Option<&str>, unit: Option<&str>) -> Result<Duration, Skip> {
    parse_duration(&format!("{} {}", count.unwrap_or_default(), unit.unwrap_or_default())).map_err(Skip::from)
}

/// A table's own settings take the place of its source's.
fn freshness(table: &mut TableDefinition, node: &YamlNode, source: Option<&YamlNode>) {
    let inherited = |key| setting(node, key).or(source.and_then(|source| setting(source, key)));
    let Some(stated) = inherited("freshness") else { return };
    for (key, severity) in [("error_after", Severity::Critical), ("warn_after", Severity::Warning)] {
        let Some(after) = stated.get(key).filter(|after| after.get("count").is_some()) else { continue };
        let check = Check {
            severity: Some(severity),
            ..Check::new(Some("sla"), &format!("freshness_{key}"), None, &after.place)
        };
        let column = inherited("loaded_at_field").filter(|column| !column.is_null()).and_then(YamlNode::text);
        let outcome = match column {
            Some(column) if column.contains(['(', ':', ' ']) => {
                skip("`loaded_at_field` is an expression, and no column")
            }
            _ => period(after.text_of("count"), after.text_of("period"))
                .and_then(|max| table.freshness(&check, column, max)),
        };
        table.settle_check(&check, outcome);
    }
}

/// `unique`, `{accepted_values: {...}}` or `{test_name: unique, ...}`.
struct DbtTest<'n> {
    node: &'n YamlNode,
    /// Without its package.
    kind: &'n str,
    body: &'n YamlNode,
    column: Option<&'n str>,
}

impl<'n> DbtTest<'n> {
    fn new(node: &'n YamlNode, column: Option<&'n str>) -> Self {
        let (kind, body) = node.kind_and_body("test_name", "test");
        let named = body
            .get("arguments")
            .and_then(|arguments| arguments.text_of("column_name"))
            .or(body.text_of("column_name"));
        Self { node, kind: kind.rsplit('.').next().unwrap_or(kind), body, column: column.or(named) }
    }

    fn add(&self, table: &mut TableDefinition) {
        if is_on(setting(self.body, "enabled")) == Some(false) {
            return;
        }
        let mut check =
            Check::new(self.column, expectations::short_name(self.kind), self.body.text_of("name"), &self.node.place);
        check.description = self.body.string_of("description");
        let outcome = self.configure(table, &mut check).and_then(|()| self.enforce(table, check.clone()));
        table.settle_check(&check, outcome);
    }

    fn configure(&self, table: &mut TableDefinition, check: &mut Check) -> Result<(), Skip> {
        let text = |key| setting(self.body, key).and_then(YamlNode::text);
        check.severity = severity(text("severity"));
        if let Some(breaks) = text(if check.severity == Some(Severity::Warning) { "warn_if" } else { "error_if" }) {
            check.threshold.and_text(breaks)?;
            check.threshold = check.threshold.clone().negated();
        }
        table.filter(check, text("where"))?;
        table.filter(check, self.arguments().text_of("condition"))?;
        table.filter(check, self.arguments().text_of("row_condition"))
    }

    fn arguments(&self) -> YamlNode {
        let entries =
            self.body.get("arguments").unwrap_or(self.body).entries().filter(|(key, ..)| !TEST_KEYS.contains(key));
        YamlNode {
            value: Value::Map(entries.map(|(_, key, value)| (key.clone(), value.clone())).collect()),
            place: self.body.place.clone(),
        }
    }

    fn enforce(&self, table: &mut TableDefinition, check: Check) -> Result<(), Skip> {
        let arguments = &literals(self.arguments())?;
        match (self.kind, self.column) {
            (_, Some(column)) if column.contains(['(', '|']) => {
                skip("its `column_name` is an expression, and no column")
            }
            (kind, column) if kind.starts_with("expect_") => expectations::add(table, check, kind, arguments, column),
            _ if arguments.has("group_by_columns") => skip("it is judged for each group"),
            ("unique_combination_of_columns", _) => {
                table.duplicates(&check, &texts(arguments.get("combination_of_columns")))
            }
            ("expression_is_true", column) => {
                let subject = column.map(|column| table.column(column, None)).transpose()?.unwrap_or_default();
                let passes = table.expression(
                    &format!("{subject} {}", arguments.text_of("expression").unwrap_or_default()),
                    column,
                )?;
                table.rows(&check, &passes)
            }
            ("recency", _) => {
                let max = period(arguments.text_of("interval"), arguments.text_of("datepart"))?;
                table.freshness(&check, arguments.text_of("field"), max)
            }
            (kind, Some(column)) => of_column(table, check, kind, arguments, column),
            (kind, None) => skip(format!("{} is a test that only dbt can run", quoted(kind))),
        }
    }
}

/// dbt pastes bounds and unquoted values into SQL, so a text among them is in quotes of its own, or an expression.
fn literals(mut arguments: YamlNode) -> Result<YamlNode, Skip> {
    let is_unquoted = is_on(arguments.get("quote").or(arguments.get("quote_values"))) == Some(false);
    let is_raw = is_on(arguments.get("is_raw")) == Some(true);
    let Value::Map(entries) = &mut arguments.value else { return Ok(arguments) };
    for (key, value) in Rc::make_mut(entries) {
        let key = key.text().unwrap_or_default();
        match key {
            "expression" | "to" | "condition" | "row_condition" => {}
            _ if value.mentions("{{") || value.mentions("{%") => {
                return skip(format!(
                    "its argument {} is a template, whose variables stipule does not have",
                    quoted(key)
                ));
            }
            "regex" | "regex_list" if !is_raw && value.mentions(r"\\") => {
                return skip(r"`\\` in its regex is one backslash in some databases and two in others");
            }
            "min_value" | "max_value" => unquote(value)?,
            "values" | "value_set" if is_unquoted => {
                let Value::List(items) = &mut value.value else { continue };
                Rc::make_mut(items).iter_mut().try_for_each(unquote)?;
            }
            _ => {}
        }
    }
    Ok(arguments)
}

fn unquote(value: &mut YamlNode) -> Result<(), Skip> {
    let Some(text) = value.text().map(str::trim).filter(|_| !value.is_null()) else { return Ok(()) };
    let is_plain = parse_flag(text).is_some() || text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
    match text.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')) {
        Some(inner) => value.value = Value::Quoted(inner.replace("''", "'").into()),
        None if is_plain => {}
        None => return skip(format!("{} is an expression, and no value", quoted(text))),
    }
    Ok(())
}

fn of_column(
    table: &mut TableDefinition,
    mut check: Check,
    kind: &str,
    arguments: &YamlNode,
    column: &str,
) -> Result<(), Skip> {
    let present = Field { required: true, ..Field::default() };
    match kind {
        "unique" => table.duplicates(&check, &[column.into()]),
        "not_null" => table.values(&check, column, present, None),
        "not_null_proportion" if !arguments.has("at_most") => {
            let share = parse_share(arguments.text_of("at_least").unwrap_or_default())?;
            check.threshold = Threshold::of_passing(share);
            table.values(&check, column, present, None)
        }
        "relationships" => table.references(
            &check,
            &[column.into()],
            model_named(arguments.text_of("to").unwrap_or_default()),
            &texts(arguments.get("field")),
        ),
        "accepted_values" | "not_accepted_values" => {
            let listed = arguments.items_of("values");
            let mut probe = table.probe(column, implied_type(listed))?;
            match kind {
                "accepted_values" => constraint::set_allowed(&mut probe, listed, &arguments.place)?,
                _ => probe.forbidden = constraint::values_of_type(&probe, listed),
            }
            table.values(&check, column, probe, None)
        }
        "accepted_range" => {
            let is_inclusive = is_on(arguments.get("inclusive")) != Some(false);
            let [lower, upper] = if is_inclusive { [End::AtLeast, End::AtMost] } else { [End::Above, End::Below] };
            let least = arguments.get("min_value");
            let most = arguments.get("max_value");
            let mut probe = table.probe(column, least.or(most).map(implied_by_bound))?;
            constraint::set_bound(&mut probe, lower, least)?;
            constraint::set_bound(&mut probe, upper, most)?;
            table.values(&check, column, probe, None)
        }
        "not_empty_string" => {
            let text = table.text(column)?;
            let trimmed =
                if is_on(arguments.get("trim_whitespace")) == Some(false) { text } else { format!("btrim({text})") };
            table.rows(&check, &format!("{trimmed} <> ''"))
        }
        "at_least_one" | "not_constant" => {
            let column = table.column(column, None)?;
            let holds = if kind == "at_least_one" {
                format!("count({column}) > 0")
            } else {
                format!("count(DISTINCT {column}) <> 1")
            };
            table.add_check(&check, holds, None);
            Ok(())
        }
        _ => skip(format!("{} is a test that only dbt can run", quoted(kind))),
    }
}
