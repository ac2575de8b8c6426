//! The functions that a check can call on Flink.

use super::pattern;
use super::term::{Term, TermType, Translated, Untranslatable};

/// All but `hostname`, which needs the tables of IDNA.
const FORMATS: [&str; 12] =
    ["email", "uuid", "ulid", "uri", "uri-reference", "ipv4", "ipv6", "ip", "date", "time", "date-time", "duration"];

/// A call of the function of this name, in lower case.
pub(super) fn call(name: &str, mut terms: Vec<Term>) -> Translated<Term> {
    use TermType::{Array, Bigint, Boolean, Bytes, Decimal, Double, Int, Map, Text, Timestamp};
    let kinds: Vec<_> = terms.iter().map(|term| term.kind).collect();
    let second = terms.get(1).and_then(|term| term.constant(&["text", "integer"])).map(str::to_owned);
    let (operation, kind) = match (name, &kinds[..], second.as_deref()) {
        ("now" | "current_timestamp", [], _) => ("_arrived_at", Timestamp),
        ("current_date" | "today", [], _) => {
            return Ok(Term::call("to date", [Term::call("_arrived_at", [], Timestamp)], TermType::Date));
        }
        ("coalesce" | "greatest" | "least", [_, ..], _) | ("nullif", [_, _], _) => {
            let (terms, kind) = Term::unify(terms)?;
            return Ok(Term::call(name, terms, kind));
        }
        ("length" | "char_length" | "character_length", [Text], _) => ("length", Int),
        ("octet_length", [Text], _) => ("octet_length", Int),
        ("lower" | "upper", [Text], _) => (name, Text),
        ("starts_with" | "ends_with" | "contains", [Text, Text], _) => (name, Boolean),
        ("array_length", [Array], _) | ("cardinality", [Map], _) => ("size", Bigint),
        ("array_distinct", [Array], _) => ("array_distinct", Array),
        ("canonical_json", [kind @ (Text | Array)], _) => ("canonical_json", *kind),
        // Java's maps are equal in any order.
        ("comparable", [Array, Text], Some("[]")) => return Ok(terms.swap_remove(0)),
        ("abs", [Int], _) => ("int abs", Int),
        ("abs", [kind], _) if kind.is_number() => ("abs", *kind),
        ("round", [Double], _) => ("round", Double),
        ("round", [Decimal(_)], _) => ("round", Decimal(0)),
        ("round", [Decimal(scale), Bigint], Some(places)) if let Ok(places @ ..=38) = places.parse::<u8>() => {
            ("round", Decimal(places.min(*scale)))
        }
        // The functions hold bytes as hexadecimal text.
        ("encode", [Bytes, Text], Some("hex")) => return Ok(Term { kind: Text, ..terms.swap_remove(0) }),
        ("matches", [Text, Text], Some(source)) => {
            terms[1] = Term::text(&pattern::translate(source)?);
            ("matches", Boolean)
        }
        ("has_format", [Text, Text], Some(format)) if FORMATS.contains(&format) => ("has_format", Boolean),
        ("has_format", _, Some(format)) => return Err(Untranslatable::Rule(format!("needs the format `{format}`"))),
        _ => return Err(Untranslatable::Rule(format!("calls {name}()"))),
    };
    Ok(Term::call(operation, terms, kind))
}
