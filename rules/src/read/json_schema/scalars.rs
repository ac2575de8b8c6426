//! The keywords of the schemas that apply to one value, and the column forms of those about scalars.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::keywords::{COLUMN_FORMATS, OTHER_FORMATS, allows, asserts};
use crate::model::number::{parse_count, scaled};
use crate::read::without_repeats;
use crate::{Bound, Field, FieldType};

/// `null` is last, so that a nullable type reads `[name, "null"]`.
const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "object", "array", "null"];
/// The widest integer column.
const MAX_DIGITS: u8 = 38;

/// Schemas that must all hold. There is at least one.
pub(super) struct AllOf(pub Vec<Map<String, Value>>);

impl AllOf {
    pub fn all(&self, keyword: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter_map(move |part| part.get(keyword))
    }

    pub fn has(&self, keyword: &str) -> bool {
        self.all(keyword).next().is_some()
    }

    pub fn take_all(&mut self, keyword: &str) -> Vec<Value> {
        self.0.iter_mut().filter_map(|part| part.shift_remove(keyword)).collect()
    }

    /// Takes out each value of a keyword that `read` accepts.
    fn take_each<T>(&mut self, keyword: &str, mut read: impl FnMut(&Value) -> Option<T>) -> Vec<T> {
        let taken = self.0.iter_mut().filter_map(|part| {
            let value = read(part.get(keyword)?)?;
            part.shift_remove(keyword).map(|_| value)
        });
        taken.collect()
    }

    /// Takes out the first value of a keyword that `read` accepts, and its repeats.
    fn take_one(&mut self, keyword: &str, read: impl Fn(&Value) -> Option<String>) -> Option<String> {
        let first = self.all(keyword).find_map(&read)?;
        self.take_each(keyword, |value| read(value).filter(|text| *text == first)).pop()
    }

    /// The lists of `enum` and `const`.
    fn lists(&self) -> impl Iterator<Item = &[Value]> {
        let enums = self.all("enum").filter_map(Value::as_array).map(Vec::as_slice);
        enums.chain(self.all("const").map(std::slice::from_ref))
    }

    /// Takes out `type`, and gives the types that it and the lists of values leave. `number` includes `integer`.
    pub fn take_types(&mut self) -> Vec<&'static str> {
        let stated = self.take_all("type");
        let mut types = TYPES.to_vec();
        types.retain(|&name| stated.iter().all(|one| allows(one, name) || name == "integer" && allows(one, "number")));
        types.retain(|&name| self.lists().all(|values| values.iter().any(|value| type_of(value) == name)));
        if types.contains(&"number") {
            types.retain(|name| *name != "integer");
        }
        types
    }

    /// `X`, if all that is asked is `anyOf` or `oneOf` of `X` and null.
    pub fn nullable_branch(&self) -> Option<(&str, Value)> {
        let mut asserted = self.0.iter().flatten().filter(|(key, _)| asserts(key));
        let ((keyword, branches), None) = (asserted.next()?, asserted.next()) else { return None };
        let is_null = |branch: &Value| {
            branch["type"] == "null"
                && branch.as_object().is_some_and(|all| all.keys().filter(|k| asserts(k)).count() == 1)
        };
        match (keyword.as_str(), branches.as_array()?.as_slice()) {
            ("anyOf" | "oneOf", [null, other] | [other, null]) if is_null(null) => Some((keyword, other.clone())),
            _ => None,
        }
    }

    /// `unit` is `Length`, `Items` or `Properties`.
    pub fn take_lengths(&mut self, unit: &str, field: &mut Field) {
        let count = |value: &Value| parse_count(value.as_number()?.as_str());
        field.min_length = self.take_each(&format!("min{unit}"), count).into_iter().max().filter(|least| *least > 0);
        field.max_length = self.take_each(&format!("max{unit}"), count).into_iter().min();
    }

    /// Takes out the lists of values, if `text` has a spelling for each value of the type that they hold.
    fn take_allowed(&mut self, name: &str, text: impl Fn(&Value) -> Option<String>) -> Option<Vec<String>> {
        let spelled = |values: &[Value]| values.iter().filter(|value| type_of(value) == name).map(&text).collect();
        let mut lists = self.lists().map(spelled).collect::<Option<Vec<Vec<String>>>>()?.into_iter();
        let mut allowed = lists.next()?;
        for others in lists.map(HashSet::<String>::from_iter) {
            allowed.retain(|value| others.contains(value));
        }
        if allowed.is_empty() {
            return None;
        }
        self.take_all("enum");
        self.take_all("const");
        Some(without_repeats(allowed))
    }

    /// Takes out the bounds that `read` accepts, and gives the tightest at each end.
    fn take_bounds<T: PartialOrd>(&mut self, field: &mut Field, read: impl Fn(&Value) -> Option<(T, String)>) {
        let mut end = |keywords: [&str; 2], tighter: fn(&T, &T) -> bool| {
            let mut tightest: Option<(T, Bound)> = None;
            for (keyword, exclusive) in keywords.into_iter().zip([true, false]) {
                for (number, value) in self.take_each(keyword, &read) {
                    if tightest.as_ref().is_none_or(|(other, _)| tighter(&number, other)) {
                        tightest = Some((number, Bound { value, exclusive }));
                    }
                }
            }
            tightest.map(|(_, bound)| bound)
        };
        field.minimum = end(["exclusiveMinimum", "minimum"], T::gt);
        field.maximum = end(["exclusiveMaximum", "maximum"], T::lt);
    }
}

/// `number` is one that is no integer.
fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if scaled(number.as_str(), 0).is_some_and(|whole| whole.exact) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Gives the field the scalar type of this name, and the constraints that the column checks exactly.
pub(super) fn lift(name: &str, parts: &mut AllOf, field: &mut Field) {
    match name {
        "string" => {
            let text = |value: &Value| value.as_str().map(str::to_owned);
            field.kind = FieldType::String;
            field.allowed = parts.take_allowed(name, text);
            parts.take_lengths("Length", field);
            field.pattern = parts.take_one("pattern", text);
            let among = |value: &Value, formats: &[&str]| formats.iter().any(|format| value == format);
            let is_known = |value: &Value| among(value, &COLUMN_FORMATS) || among(value, &OTHER_FORMATS);
            parts.take_each("format", |value| (!is_known(value)).then_some(()));
            field.format = parts.take_one("format", |value| text(value).filter(|_| among(value, &COLUMN_FORMATS)));
        }
        "integer" => lift_integer(parts, field),
        "number" => {
            field.kind = FieldType::Double;
            parts.take_bounds(field, double);
        }
        _ => {
            field.kind = FieldType::Boolean;
            field.allowed = parts.take_allowed(name, |value| Some(value.to_string()));
        }
    }
}

/// JSON Schema's integers have no limit, so the column is a `bigint` only if the schema keeps them within one.
fn lift_integer(parts: &mut AllOf, field: &mut Field) {
    let whole = |value: &Value| {
        let number = scaled(value.as_number()?.as_str(), 0)?;
        (number.exact && number.units.unsigned_abs() < 10_u128.pow(MAX_DIGITS.into())).then_some(number.units)
    };
    let spelled = |value: &Value| whole(value).map(|number| number.to_string());
    field.allowed = parts.take_allowed("integer", spelled);
    field.multiple_of = parts.take_one("multipleOf", spelled);
    parts.take_bounds(field, |value| whole(value).zip(spelled(value)));
    let ends = [&field.minimum, &field.maximum].map(|end| end.as_ref().map(|bound| &bound.value));
    let is_bounded = field.allowed.is_some() || ends.iter().all(Option::is_some);
    let mut stated = ends.into_iter().flatten().chain(field.allowed.iter().flatten()).chain(&field.multiple_of);
    field.kind = match is_bounded && stated.all(|text| text.parse::<i64>().is_ok()) {
        true => FieldType::Bigint,
        false => FieldType::Decimal { precision: MAX_DIGITS, scale: 0 },
    };
}

/// A bound of at most 15 digits, which a double tells from every other number of so few, and a whole number from
/// its neighbours.
fn double(value: &Value) -> Option<(f64, String)> {
    let text = value.as_number()?.as_str();
    let number: f64 = text.parse().ok()?;
    let digits = text.split(['e', 'E']).next()?.replace(['-', '.'], "").trim_matches('0').len();
    (digits == 0 || digits <= 15 && number.is_normal() && number.abs() < 1e15).then(|| (number, text.to_owned()))
}
