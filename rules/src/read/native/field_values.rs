//! The keys of a field that say how its values are written and which are allowed.

use strum::IntoEnumIterator;

use super::rule::{ALERTING_KEYS, alerting};
use super::{learned, set, set_some};
use crate::read::constraint::{self, End, REFERENCE_GRACE, TypeClass, UNIQUE_WITHIN};
use crate::read::expect::one_or_many;
use crate::read::{Loader, YamlNode, quoted};
use crate::{Alerting, DatabaseType, Encoding, Field, FieldType, NullRate, Reference};

const RANGE_KEYS: &[&str] = &["min", "max", "exclusive_min", "exclusive_max"];

pub(super) fn presence(field: &mut Field, node: &YamlNode, loader: &mut Loader) {
    let nullable = loader.flag(node.get("nullable"));
    let required = loader.flag(node.get("required"));
    if nullable.is_some() && nullable == required {
        let hint = "`required: true` is another way to say `nullable: false`; keep one";
        loader.error(node.place_of("required"), "`required` contradicts `nullable`", hint);
    }
    set(&mut field.required, required.or(nullable.map(|nullable| !nullable)));
    set(&mut field.null_means, loader.variant(node.get("null_means"), "a meaning of null"));
}

/// `max_null_rate`: a share, `learned`, or a map of either and the keys of any objective. `min_rows` may stand beside it.
pub(super) fn null_rate(field: &mut Field, node: &YamlNode, loader: &mut Loader) {
    let mut keys = field.null_rate_keys.take().map_or_else(Alerting::default, |keys| *keys);
    if let Some(rate) = node.get("max_null_rate") {
        if rate.is_map() {
            loader.map(rate, "`max_null_rate`", &[&["max", "learned", "min_rows"], ALERTING_KEYS].concat());
        }
        if rate.has("min_rows") && node.has("min_rows") {
            loader.error(node.place_of("min_rows"), "`min_rows` is given twice", "keep one");
        }
        keys = Alerting { min_rows: loader.count(rate.get("min_rows")), ..alerting(rate, loader) };
        let limit = if learned::is_learned(rate) {
            Some(NullRate::Learned(learned::sensitivity(rate, &["max"], loader)))
        } else {
            let max = if rate.is_map() { loader.needed(rate, "`max_null_rate`", "max") } else { Some(rate) };
            loader.share(max).map(NullRate::AtMost)
        };
        set_some(&mut field.max_null_rate, limit);
    } else if node.has("min_rows") && field.max_null_rate.is_none() {
        loader.error(node.place_of("min_rows"), "`min_rows` goes with `max_null_rate`", "add that, or remove it");
    }
    set_some(&mut keys.min_rows, loader.count(node.get("min_rows")));
    field.null_rate_keys = (keys != Alerting::default()).then(|| Box::new(keys));
}

pub(super) fn representation(field: &mut Field, node: &YamlNode, loader: &mut Loader) {
    let named = Encoding::iter().filter(|encoding| !matches!(encoding, Encoding::Formatted(_)));
    let encodings: Vec<_> = named.map(|encoding| ((&encoding).into(), encoding)).collect();
    if let Some(encoding) = loader.word(node.get("encoding"), "an encoding", &encodings) {
        let (fits, hint) = match encoding {
            Encoding::Plain => (true, ""),
            Encoding::DateOrTimestamp => (field.kind == FieldType::Timestamp, "it is for `type: timestamp`"),
            Encoding::String => (TypeClass::Number.holds(&field.kind), "`string` is for a number inside quotes"),
            Encoding::EpochDays => (field.kind == FieldType::Date, "`epoch_days` is for `type: date`"),
            _ => (
                matches!(field.kind, FieldType::Timestamp | FieldType::Date | FieldType::Time),
                "it is for `type: timestamp`",
            ),
        };
        if !fits {
            loader.error(
                node.place_of("encoding"),
                format!("this encoding does not apply to the type `{}`", field.kind),
                hint,
            );
        } else if node.has("format") && field.kind != FieldType::String {
            loader.error(node.place_of("encoding"), "`encoding` and `format` both say how it is written", "keep one");
        }
        field.encoding = encoding;
    }
    if let Some(text) = loader.text(node.get("database_type")) {
        field.database_type = DatabaseType::parse(&text);
        if field.database_type().is_none() {
            let message = format!("{} does not change how the type `{}` is read", quoted(&text), field.kind);
            let hint = "it is for types such as `timestamp(3)`, `numeric`, `interval` and `jsonb`";
            loader.warn(node.place_of("database_type"), message, hint);
        }
    }
    set_some(&mut field.timezone, loader.timezone(node.get("timezone")));
    if node.has("timezone") && field.kind != FieldType::Timestamp {
        let message = format!("`timezone` does not apply to the type `{}`", field.kind);
        loader.error(node.place_of("timezone"), message, "it is the zone of a timestamp that has no offset");
    }
    if let Some(format) = loader.text(node.get("format")) {
        loader.report(constraint::set_format(field, &format, node.place_of("format")));
    }
}

pub(super) fn values(field: &mut Field, node: &YamlNode, loader: &mut Loader) {
    if let Some(list) = node.get("enum") {
        let items = loader.list(list);
        if list.is_list() {
            loader.report(constraint::set_allowed(field, items, &list.place));
        }
    }
    if let Some(list) = node.get("forbidden") {
        let forbidden = constraint::values(field, "forbidden", one_or_many(Some(list)), &list.place);
        set(&mut field.forbidden, loader.report(forbidden));
    }
    if let Some(step) = node.get("multiple_of") {
        loader.report(constraint::set_multiple_of(field, step));
    }
    if let Some(pattern) = node.get("pattern") {
        loader.report(constraint::set_pattern(field, pattern));
    }
    if let Some(unique_items) = loader.flag(node.get("unique_items")) {
        loader.report(TypeClass::Array.check(field, "unique_items", node.place_of("unique_items")));
        field.unique_items = unique_items;
    }
}

pub(super) fn range(field: &mut Field, node: &YamlNode, loader: &mut Loader) {
    let Some(range) = node.get("range") else { return };
    if loader.report(TypeClass::Ordered.check(field, "range", node.place_of("range"))).is_none() {
        return;
    }
    let given = ends(range, "`range`", RANGE_KEYS, loader);
    for (end, value) in [End::AtLeast, End::AtMost, End::Above, End::Below].into_iter().zip(given) {
        loader.report(constraint::set_bound(field, end, value));
    }
}

pub(super) fn length(field: &mut Field, node: &YamlNode, loader: &mut Loader) {
    let Some(length) = node.get("length") else { return };
    loader.report(TypeClass::Sized.check(field, "length", node.place_of("length")));
    let given = match length.text() {
        Some(_) => vec![Some(length); 2],
        None => ends(length, "`length`", &RANGE_KEYS[..2], loader),
    };
    for (end, value) in [&mut field.min_length, &mut field.max_length].into_iter().zip(given) {
        set_some(end, loader.count(value));
    }
}

/// The value of each key, from a map of them or from `[min, max]`.
fn ends<'n>(node: &'n YamlNode, what: &str, keys: &[&str], loader: &mut Loader) -> Vec<Option<&'n YamlNode>> {
    if node.is_map() {
        loader.map(node, what, keys);
        return keys.iter().map(|key| node.get(key)).collect();
    }
    if node.items().len() != 2 {
        let hint = "write `[0, 1000]`, with no commas inside a number, and `null` for an end that is open";
        loader.error(&node.place, format!("{what} takes two ends"), hint);
        return Vec::new();
    }
    let is_open = |end: &YamlNode| end.is_null() || matches!(end.text(), Some(".inf" | "-.inf" | "+.inf"));
    node.items().iter().map(|end| Some(end).filter(|end| !is_open(end))).collect()
}

pub(super) fn across_messages(field: &mut Field, node: &YamlNode, loader: &mut Loader) {
    match node.get("unique") {
        Some(unique) if unique.is_map() => {
            loader.map(unique, "`unique`", &["within"]);
            field.unique = Some(loader.period(unique.get("within")).unwrap_or(UNIQUE_WITHIN));
        }
        unique => set(&mut field.unique, loader.flag(unique).map(|unique| unique.then_some(UNIQUE_WITHIN))),
    }
    if let Some(given) = node.get("references") {
        let target = if given.is_map() {
            loader.map(given, "`references`", &["field", "grace"]);
            loader.needed(given, "`references`", "field")
        } else {
            Some(given)
        };
        let has_both = |text: &str| text.trim_matches('.').contains('.');
        let target = loader.text_if(target, "`CONTRACT.FIELD`", "write it as in `customers.customer_id`", has_both);
        let grace = loader.duration(given.get("grace")).unwrap_or(REFERENCE_GRACE);
        field.references = target.map(|target| Reference { target, grace });
    }
    for (key, is_set) in [("unique", field.unique.is_some()), ("references", field.references.is_some())] {
        if is_set && node.has(key) && field.kind != FieldType::Json {
            loader.report(TypeClass::Scalar.check(field, key, node.place_of(key)));
        }
    }
}
