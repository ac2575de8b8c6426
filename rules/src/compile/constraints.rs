//! The constraints of fields, each as a condition on the field's value.

use std::time::Duration;

use super::judge::Violations;
use super::sql::{Sql, sql};
use super::{Compiler, Role, identity};
use crate::{Alerting, Bound, Contract, Field, FieldType};

/// For how long a primary key must not repeat.
pub(super) const KEY_WITHIN: Duration = Duration::from_hours(1);
/// The longest message that is kept beside each of its items.
const HELD_PAYLOAD_BYTES: usize = 4_096;
/// How many values of a list a message names.
const LISTED_VALUES: usize = 12;

/// The value of the field at a path, if there is one outside any array or map.
pub(super) fn column(contract: &Contract, path: &str) -> Option<Sql> {
    fn find(fields: &[Field], path: &str, value: &dyn Fn(&str) -> Sql) -> Option<Sql> {
        fields.iter().find_map(|field| match (path.strip_prefix(&field.name)?, &field.kind) {
            ("", _) => Some(value(&field.name)),
            (rest, FieldType::Object { fields, .. }) => {
                let parent = value(&field.name);
                find(fields, rest.strip_prefix('.')?, &|name| member(&parent, name))
            }
            _ => None,
        })
    }
    find(&contract.fields, path, &Sql::name)
}

/// The field at a path.
pub(super) fn field_at<'a>(contract: &'a Contract, path: &str) -> Option<&'a Field> {
    contract.all_fields().into_iter().find(|(other, _)| other == path).map(|(_, field)| field)
}

fn member(object: &Sql, name: &str) -> Sql {
    sql!("get_field({}, {})", object, Sql::text(name))
}

fn literal(kind: &FieldType, value: &str) -> Sql {
    let text = Sql::text(value);
    match kind {
        FieldType::Int | FieldType::Bigint | FieldType::Decimal { .. } => Sql::number(value),
        FieldType::Double => sql!("CAST({} AS DOUBLE)", text),
        FieldType::Boolean if value == "true" => sql!("TRUE"),
        FieldType::Boolean => sql!("FALSE"),
        FieldType::Timestamp => sql!("CAST({} AS TIMESTAMP)", text),
        FieldType::Date => sql!("CAST({} AS DATE)", text),
        FieldType::Time => sql!("CAST({} AS TIME)", text),
        FieldType::Bytes => sql!("decode({}, 'base64')", text),
        _ => text,
    }
}

fn listed(values: &[String]) -> String {
    let more = values.len().saturating_sub(LISTED_VALUES);
    values[..values.len() - more].join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// A condition on a value between two ends, and the same in words.
fn between(value: &Sql, low: Option<(Sql, &Bound)>, high: Option<(Sql, &Bound)>) -> Option<(Sql, String)> {
    let low = low.map(|(limit, end)| {
        if end.exclusive {
            (sql!("{} > {}", value, limit), format!("above {}", end.value))
        } else {
            (sql!("{} >= {}", value, limit), format!("at least {}", end.value))
        }
    });
    let high = high.map(|(limit, end)| {
        if end.exclusive {
            (sql!("{} < {}", value, limit), format!("below {}", end.value))
        } else {
            (sql!("{} <= {}", value, limit), format!("at most {}", end.value))
        }
    });
    low.into_iter()
        .chain(high)
        .reduce(|low, high| (sql!("{} AND {}", low.0, high.0), format!("{} and {}", low.1, high.1)))
}

fn length(field: &Field, value: &Sql) -> Option<(Sql, String)> {
    let (length, unit) = match field.kind {
        FieldType::Array(_) => {
            (sql!("CASE WHEN {} IS NOT NULL THEN coalesce(array_length({}), 0) END", value, value), "items")
        }
        FieldType::Map(_) => (sql!("cardinality({})", value), "entries"),
        FieldType::Bytes => (sql!("octet_length(encode({}, 'hex')) / 2", value), "bytes"),
        _ => (sql!("character_length({})", value), "characters"),
    };
    if let Some(exact) = field.min_length.filter(|_| field.min_length == field.max_length) {
        return Some((sql!("{} = {}", length, Sql::number(exact)), format!("have {exact} {unit}")));
    }
    let [low, high] = [field.min_length, field.max_length]
        .map(|end| end.map(|end| Bound { value: end.to_string(), exclusive: false }));
    let [low, high] = [&low, &high].map(|end| end.as_ref().map(|end| (Sql::number(&end.value), end)));
    between(&length, low, high).map(|(condition, words)| (condition, format!("have {words} {unit}")))
}

/// Each constraint of a field: its name, the condition that a value must meet, and what it "must" do in words.
pub(super) fn conditions(field: &Field, value: &Sql) -> Vec<(&'static str, (Sql, String))> {
    let literals = |values: &[String]| Sql::join(", ", values.iter().map(|value| literal(&field.kind, value)));
    let [low, high] =
        [&field.minimum, &field.maximum].map(|end| end.as_ref().map(|end| (literal(&field.kind, &end.value), end)));
    let allowed = |values: &Vec<String>| match values.is_empty() {
        true => (sql!("{} IS NULL", value), "have no value".into()),
        false => (sql!("{} IN ({})", value, literals(values)), format!("be one of {}", listed(values))),
    };
    let multiple = |of: &String| {
        let condition = match (&field.kind, literal(&field.kind, of)) {
            // Doubles such as 0.1 are not exact, so neither is their quotient.
            (FieldType::Double, of) => {
                sql!("abs({0} / {1} - round({0} / {1})) <= abs({0} / {1}) * CAST('1e-14' AS DOUBLE)", value, of)
            }
            (_, of) => sql!("{} % {} = 0", value, of),
        };
        (condition, format!("be a multiple of {of}"))
    };
    let forbidden =
        || (sql!("{} NOT IN ({})", value, literals(&field.forbidden)), format!("not be {}", listed(&field.forbidden)));
    let all = [
        ("enum", field.allowed.as_ref().map(allowed)),
        ("forbidden", (!field.forbidden.is_empty()).then(forbidden)),
        ("range", between(value, low, high).map(|(condition, words)| (condition, format!("be {words}")))),
        ("multiple_of", field.multiple_of.as_ref().map(multiple)),
        ("length", length(field, value)),
        (
            "pattern",
            field
                .pattern
                .as_ref()
                .map(|pattern| (sql!("matches({}, {})", value, Sql::text(pattern)), format!("match {pattern}"))),
        ),
        (
            "format",
            field
                .format
                .as_ref()
                .map(|name| (sql!("has_format({}, {})", value, Sql::text(name)), format!("have the format {name}"))),
        ),
        (
            "unique_items",
            field.unique_items.then(|| {
                let items = comparable_items(field, value);
                (sql!("array_length(array_distinct({})) = array_length({})", items, value), "have no item twice".into())
            }),
        ),
    ];
    all.into_iter().filter_map(|(name, condition)| Some((name, condition?))).collect()
}

/// The array with its items so written that equal ones are the same in any order of keys.
fn comparable_items(array: &Field, value: &Sql) -> Sql {
    if matches!(&array.kind, FieldType::Array(item) if item.kind == FieldType::Json) {
        return sql!("canonical_json({})", value);
    }
    match json_paths(array) {
        Some(paths) => sql!("comparable({}, {})", value, Sql::text(&serde_json::json!(paths).to_string())),
        None => value.clone(),
    }
}

/// The names on the way to each `json` value within a field, or `None` if it holds no such value and no map.
fn json_paths(field: &Field) -> Option<Vec<Vec<&str>>> {
    match &field.kind {
        FieldType::Json => Some(vec![Vec::new()]),
        FieldType::Array(item) => json_paths(item),
        FieldType::Map(item) => Some(json_paths(item).unwrap_or_default()),
        FieldType::Object { fields, .. } => {
            let mut all = None::<Vec<_>>;
            for field in fields {
                let Some(paths) = json_paths(field) else { continue };
                let named = paths.into_iter().map(|path| [vec![field.name.as_str()], path].concat());
                all.get_or_insert_default().extend(named);
            }
            all
        }
        _ => None,
    }
}

/// Only declared fields are read, so all objects that have none look the same.
fn holds_unread_object(field: &Field) -> bool {
    match &field.kind {
        FieldType::Object { fields, .. } => fields.is_empty() || fields.iter().any(holds_unread_object),
        FieldType::Array(inner) | FieldType::Map(inner) => holds_unread_object(inner),
        _ => false,
    }
}

fn has_conditions(field: &Field) -> bool {
    !conditions(field, &sql!("_item")).is_empty()
        || match &field.kind {
            FieldType::Object { fields, .. } => fields.iter().any(has_conditions),
            FieldType::Array(inner) | FieldType::Map(inner) => has_conditions(inner),
            _ => false,
        }
}

/// Relations with a row for each item of an array, as `_item`, beside the metadata of its message.
#[derive(Clone)]
struct Items {
    /// The view that all constraints on the items read.
    shared: Sql,
    /// For a rule that holds its rows. Each would hold the whole message, so a long one is left out.
    held: Sql,
    /// For each array or map around an item, outermost first: whether it is a map. `_place_1` and so on hold the
    /// item's position or key in it.
    levels: Vec<bool>,
}

/// Wide enough for any position in an array.
const PLACE_DIGITS: usize = 10;
/// More than `shown()` gives of a map's key.
const KEY_CHARACTERS: usize = 256;

fn place_column(level: usize) -> Sql {
    Sql::name(&format!("_place_{}", level + 1))
}

impl Items {
    /// A text of the first failing item of a message.
    fn of_first(&self, text: &Sql) -> Sql {
        let arrays = (0..self.levels.len()).filter(|level| !self.levels[*level]);
        let digits = |level| sql!("lpad(CAST({} AS TEXT), {}, '0')", place_column(level), Sql::number(PLACE_DIGITS));
        let maps = (0..self.levels.len()).filter(|level| self.levels[*level]);
        let padded = |level| sql!("rpad(shown({}), {}, ' ')", place_column(level), Sql::number(KEY_CHARACTERS));
        let width = arrays.clone().count() * PLACE_DIGITS + maps.clone().count() * KEY_CHARACTERS;
        let order = Sql::join(" || ", arrays.map(digits).chain(maps.map(padded)));
        sql!("substr(min({} || {}), {})", order, text, Sql::number(width + 1))
    }

    /// Such as `lines[1].qty`, for the path `lines[].qty`.
    fn path(&self, path: &str) -> Sql {
        let mut parts = Vec::new();
        for (level, name) in path.splitn(self.levels.len() + 1, "[]").enumerate() {
            parts.push(Sql::text(name));
            if level < self.levels.len() {
                parts.push(sql!("'[' || shown({}) || ']'", place_column(level)));
            }
        }
        Sql::join(" || ", parts)
    }
}

impl Compiler<'_> {
    pub(super) fn column(&self, path: &str) -> Option<Sql> {
        column(self.contract, path)
    }

    pub(super) fn constraints(&mut self) {
        let contract = self.contract;
        contract.fields.iter().for_each(|field| self.field(field, &field.name, &Sql::name(&field.name), None));
        let key = &contract.primary_key;
        let id = if let [field] = &key[..] { format!("{field}.unique") } else { "primary_key.unique".into() };
        if !key.is_empty() && !self.out.rules.iter().any(|rule| rule.id == id) {
            self.unique(&id, key, KEY_WITHIN, &Alerting::default(), &contract.place);
        }
    }

    fn field(&mut self, field: &Field, path: &str, value: &Sql, items: Option<&Items>) {
        let none = Alerting::default();
        for (kind, (condition, must)) in conditions(field, value) {
            let mut rule =
                self.new_rule(&format!("{path}.{kind}"), kind, vec![path.into()], format!("{path} must {must}"), &none);
            rule.identity = identity::of_constraint(kind, path, field);
            if kind == "unique_items" && holds_unread_object(field) {
                self.skip(
                    rule,
                    "its items hold an object with no declared fields; declare them, or give it the type `json`",
                );
                continue;
            }
            let violations = match items {
                None => Violations::new(
                    sql!("shown({})", value),
                    Sql::text(&rule.promise),
                    sql!("{}\nWHERE breaks({})", self.messages(), condition),
                ),
                Some(items) => {
                    let source = sql!("{}\nWHERE breaks({})\nGROUP BY {}", items.shared, condition, self.carried());
                    let message =
                        sql!("{} || {}", items.of_first(&items.path(path)), Sql::text(&format!(" must {must}")));
                    Violations::new(items.of_first(&sql!("shown({})", value)), message, source)
                }
            };
            self.judge(rule, violations, &field.place);
        }
        if let Some(within) = field.unique {
            self.unique(&format!("{path}.unique"), &[path.into()], within, &none, &field.place);
        }
        if let Some(reference) = &field.references {
            self.references(path, reference, value, items.map(|items| &items.held), &field.place);
        }
        let (inner, list, places) = match &field.kind {
            FieldType::Object { fields, .. } => {
                return fields.iter().for_each(|inner| {
                    self.field(inner, &format!("{path}.{}", inner.name), &member(value, &inner.name), items)
                });
            }
            FieldType::Array(item) => (item, value.clone(), sql!("positions({})", value)),
            FieldType::Map(entry) => (entry, sql!("map_values({})", value), sql!("map_keys({})", value)),
            _ => return,
        };
        let (path, suffix) = (format!("{path}[]"), format!(":items {path}"));
        let whole = || Items { shared: self.messages(), held: self.with_short_payloads(), levels: Vec::new() };
        let Items { shared, held, mut levels } = items.cloned().unwrap_or_else(whole);
        if has_conditions(inner) {
            let own = sql!("unnest({}) AS {}", places, place_column(levels.len()));
            let places = Sql::join(", ", (0..levels.len()).map(place_column).chain([own]));
            let query = sql!("SELECT unnest({}) AS _item, {}, {} FROM {}", list, places, self.carried(), shared);
            self.lasting(&suffix, Role::Step, query, identity::of_kind("items")).routes = true;
        }
        levels.push(matches!(field.kind, FieldType::Map(_)));
        let held = sql!("SELECT unnest({}) AS _item, {} FROM {}", list, self.carried(), held).subquery();
        self.field(inner, &path, &sql!("_item"), Some(&Items { shared: self.named(&suffix), held, levels }));
    }

    fn with_short_payloads(&self) -> Sql {
        let payload = self.metadata("_payload");
        let bytes = self.metadata("_bytes");
        let short = sql!("CASE WHEN {} <= {} THEN {} END", bytes, Sql::number(HELD_PAYLOAD_BYTES), payload);
        sql!("SELECT * REPLACE ({} AS {}) FROM {}", short, payload, self.messages()).subquery()
    }
}
