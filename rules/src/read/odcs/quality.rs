//! Quality rules, which the older Data Contract Specification writes in the same way.

use crate::read::expect::{one_or_many, texts};
use crate::read::table::{Check, Keys, Skip, TableDefinition, Threshold, ValueTest, severity, skip};
use crate::read::{File, Loader, YamlNode, expectations, quoted, soda, yaml};

/// These say what a rule is called, why it matters or when it is run.
const DESCRIPTIVE: &[&str] = &[
    "name",
    "id",
    "description",
    "dimension",
    "severity",
    "dialect",
    "method",
    "schedule",
    "scheduler",
    "tags",
    "businessImpact",
    "authoritativeDefinitions",
    "customProperties",
];
const KEYS: &[&str] =
    &["type", "metric", "query", "unit", "rule", "arguments", "validValues", "engine", "implementation"];
const OPERATORS: &[(&str, &str)] = &[
    ("mustBe", "="),
    ("mustNotBe", "<>"),
    ("mustBeGreaterThan", ">"),
    ("mustBeGreaterOrEqualTo", ">="),
    ("mustBeGreaterThanOrEqualTo", ">="),
    ("mustBeLessThan", "<"),
    ("mustBeLessOrEqualTo", "<="),
    ("mustBeLessThanOrEqualTo", "<="),
    ("mustBeBetween", "between"),
    ("mustNotBeBetween", "outside"),
];
const DIMENSIONS: [&str; 7] =
    ["accuracy", "completeness", "conformity", "consistency", "coverage", "timeliness", "uniqueness"];
const METRICS: [&str; 5] = ["nullValues", "missingValues", "invalidValues", "duplicateValues", "rowCount"];
const TYPES: [&str; 4] = ["library", "sql", "custom", "text"];

/// Whose rules they are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::read) enum Standard {
    /// From 3.1 on, what the standard does not allow is an error.
    Odcs {
        is_strict: bool,
    },
    DataContract,
}

impl Standard {
    fn is_strict(self) -> bool {
        self == Self::Odcs { is_strict: true }
    }

    /// ODCS says that a range is without its ends. The older specification's own tool includes them.
    fn ends(self) -> [&'static str; 2] {
        if self == Self::DataContract { [">=", "<="] } else { [">", "<"] }
    }
}

/// The rules under `quality` of an object, or of the property at `column`.
pub(in crate::read) fn read_all(
    table: &mut TableDefinition,
    owner: &YamlNode,
    column: Option<&str>,
    standard: Standard,
    loader: &mut Loader,
) {
    for node in one_or_many(owner.get("quality")) {
        let operators = OPERATORS.iter().map(|(key, _)| key);
        let known: Vec<_> = KEYS.iter().chain(DESCRIPTIVE).chain(operators).copied().collect();
        if loader.known_keys(node, "a quality rule", &known, standard.is_strict()) {
            read(table, node, column, standard, loader);
        }
    }
}

/// `None` after a mistake.
fn read(
    table: &mut TableDefinition,
    node: &YamlNode,
    column: Option<&str>,
    standard: Standard,
    loader: &mut Loader,
) -> Option<()> {
    let is_strict = standard.is_strict();
    let keys = Keys::of(node);
    keys.descriptive(DESCRIPTIVE);
    let metric = node.text_of("metric").or(node.text_of("rule"));
    let kind = match keys.get("type") {
        Some(kind) => loader.word(kind, "a type of quality rule", &TYPES.map(|kind| (kind, kind)))?,
        None if node.has("query") => "sql",
        None if metric.is_none() && !OPERATORS.iter().any(|(key, _)| node.has(key)) => "text",
        None => "library",
    };
    if is_strict {
        loader.word(node.get("dimension"), "a dimension", &DIMENSIONS.map(|dimension| (dimension, ())));
    }
    let name = node.text_of("id").or(node.text_of("name"));
    let mut check = Check::new(column, metric.filter(|_| kind == "library").unwrap_or(kind), name, &node.place);
    check.description = node.string_of("description");
    check.severity = severity(node.text_of("severity"));
    let with_threshold = |table: &mut TableDefinition, check: Check, threshold, add: &AddRule<'_>| match threshold {
        Ok(threshold) => table.enforce([Check { threshold, ..check }], &keys, add),
        Err(refusal) => table.settle_check(&check, Err(refusal)),
    };
    match kind {
        "library" => {
            let given = node
                .get("rule")
                .filter(|_| !node.has("metric"))
                .or_else(|| loader.needed(node, "this rule", "metric"))?;
            if is_strict && node.has("metric") {
                loader.word(given, "a metric", &METRICS.map(|metric| (metric, ())))?;
            }
            // `rule` is the older name of `metric`.
            keys.descriptive(&["metric", "rule"]);
            let threshold = threshold(node, &keys, standard, loader)?;
            let arguments = keys.within("arguments").or(&keys);
            if metric == Some("invalidValues") && !arguments.has("validValues") && !arguments.has("pattern") {
                let hint = "add `arguments` with `validValues` or `pattern`";
                loader.error(&given.place, "`invalidValues` does not say what is valid", hint);
                return None;
            }
            with_threshold(table, check, threshold, &|table, check| {
                library(table, &check, metric.unwrap_or_default(), &arguments, column)
            });
        }
        "sql" if !is_strict && !node.has("query") => table.settle_check(&check, skip("it has no `query`")),
        "sql" => {
            let query = loader.needed(node, "this rule", "query")?;
            let sql = loader.text(query)?;
            // A query gives its result in the unit itself.
            keys.descriptive(&["query", "unit"]);
            let threshold = threshold(node, &keys, standard, loader)?;
            check.place = query.place.clone();
            with_threshold(table, check, threshold, &|table, check| match check.threshold.is_stated() {
                true => table.query_value(&check, &sql, column),
                false => skip("it does not say what the result must be"),
            });
        }
        "custom" => {
            let engine = loader.needed(node, "this rule", "engine");
            let implementation = loader.needed(node, "this rule", "implementation")?;
            let engine = loader.text(engine)?;
            keys.descriptive(&["engine", "implementation", "unit"]);
            table.enforce([check], &keys, |table, check| custom(table, &check, &engine, implementation, column));
        }
        _ => table.settle_check(&check, skip("it is written for people to read")),
    }
    Some(())
}

type AddRule<'a> = dyn Fn(&mut TableDefinition, Check) -> Result<(), Skip> + 'a;

/// None after a mistake.
fn threshold(node: &YamlNode, keys: &Keys, standard: Standard, loader: &mut Loader) -> Option<Result<Threshold, Skip>> {
    let given: Vec<_> = OPERATORS.iter().filter_map(|(key, operator)| Some((*operator, keys.get(key)?))).collect();
    let is_range = |operator: &str| matches!(operator, "between" | "outside");
    let has_range = given.iter().any(|(operator, _)| is_range(operator));
    if given.len() != 1 && standard.is_strict() || given.len() > 1 && has_range {
        let message = if given.is_empty() { "this rule has no operator" } else { "this rule has several operators" };
        loader.error(&node.place, message, "give it exactly one, such as `mustBe: 0` or `mustBeBetween: [1, 9]`");
        return None;
    }
    let mut threshold = Threshold::default();
    let outcome = match given[..] {
        [(operator, ends)] if is_range(operator) && ends.items().len() != 2 => {
            loader.error(&ends.place, "a range takes two numbers", "write it as in `[1, 9]`");
            return None;
        }
        [("between", ends)] => Threshold::between(ends, standard.ends()),
        [("outside", ends)] => Threshold::between(ends, standard.ends()).map(Threshold::negated),
        _ => given.iter().try_for_each(|(operator, number)| threshold.and_node(operator, number)).map(|()| threshold),
    };
    let units =
        [("%", true), ("percent", true), ("percentage", true), ("rows", false), ("row", false), ("count", false)];
    Some(outcome.map(|mut threshold| {
        threshold.percent |= keys.word("unit", &units) == Some(true);
        threshold
    }))
}

fn library(
    table: &mut TableDefinition,
    check: &Check,
    metric: &str,
    arguments: &Keys,
    column: Option<&str>,
) -> Result<(), Skip> {
    let listed = |key| arguments.get(key).map(|values| one_or_many(Some(values)).to_vec());
    match (metric, column) {
        ("rowCount", _) => table.row_count(check),
        ("duplicateValues" | "duplicateCount", _) => match arguments.get("properties") {
            None => table.duplicates(check, column.map(String::from).as_slice()),
            properties => table.duplicates(check, &texts(properties)),
        },
        ("nullValues" | "nullCheck", Some(column)) => table.values(check, column, &[ValueTest::Present]),
        ("missingValues", Some(column)) => {
            let others = listed("missingValues").filter(|values| !values.iter().all(YamlNode::is_null));
            let tests = [ValueTest::Present].into_iter().chain(others.map(ValueTest::NoneOf));
            table.values(check, column, &Vec::from_iter(tests))
        }
        ("invalidValues" | "validValues", Some(column)) => {
            let pattern = arguments.get("pattern").cloned().map(ValueTest::Pattern);
            let tests = listed("validValues").map(ValueTest::OneOf).into_iter().chain(pattern);
            table.values(check, column, &Vec::from_iter(tests))
        }
        (metric, None) if METRICS.contains(&metric) => skip("this metric belongs on a property"),
        (metric, _) => skip(format!("{} is not a metric of the standard's library", quoted(metric))),
    }
}

/// A rule for another engine, given as a map or as the text of one.
pub(in crate::read) fn custom(
    table: &mut TableDefinition,
    check: &Check,
    engine: &str,
    implementation: &YamlNode,
    column: Option<&str>,
) -> Result<(), Skip> {
    let read = match engine.to_lowercase().replace(['-', '_', ' '], "").as_str() {
        "soda" | "sodacl" => soda::embedded,
        "greatexpectations" | "gx" => expectations::embedded,
        _ => return skip(format!("it is written for {}", quoted(engine))),
    };
    let Some(text) = implementation.text() else { return read(table, check, implementation, column) };
    let file = File::within(&implementation.place, text);
    let mut mistakes = Vec::new();
    let documents = yaml::parse(&file, &mut mistakes)?;
    match (&documents[..], mistakes.pop()) {
        ([document], None) => read(table, check, document, column),
        (_, Some(mistake)) => Err(mistake.into()),
        _ => skip("its implementation is not one YAML document"),
    }
}
