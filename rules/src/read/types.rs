//! The names of types, in the spellings of SQL and of the systems that contracts come from.

use super::expect::choices;
use super::{quoted, yaml};
use crate::{Field, FieldType, Mistake, Place};

const MAX_PRECISION: u8 = 38;

const OWN_NAMES: [&str; 14] = [
    "string",
    "boolean",
    "int",
    "bigint",
    "double",
    "decimal",
    "timestamp",
    "date",
    "time",
    "bytes",
    "object",
    "array",
    "map",
    "json",
];

/// A field with no name, of the type that the text spells. `varchar(3)` and `uuid` bring their constraint, and
/// `array<int>`, `int[]`, `map<string, int>` and `struct<a: int>` their parts.
pub(crate) fn parse_type(text: &str, place: &Place) -> Result<Field, Mistake> {
    if text.matches(['<', '(', '[']).count() > yaml::MAX_DEPTH {
        return Err(Mistake::error(place, "this type is nested too deeply").with_hint("declare its inside as `json`"));
    }
    let text = text.trim();
    let of_kind = |kind| Field { kind, place: place.clone(), ..Field::default() };
    if let Some(item) = text.strip_suffix("[]") {
        return Ok(of_kind(FieldType::Array(Box::new(parse_type(item, place)?))));
    }
    let unknown = |name: &str| {
        Mistake::error(place, format!("unknown type {}", quoted(text))).with_hint(choices(name, OWN_NAMES))
    };
    let (name, arguments) = split_arguments(text).ok_or_else(|| unknown(text))?;
    let any = || Box::new(of_kind(FieldType::Json));
    let kind = match (name.as_str(), &arguments[..]) {
        ("array" | "list", []) => FieldType::Array(any()),
        ("array" | "list", [item]) => FieldType::Array(Box::new(parse_type(item, place)?)),
        ("map", []) => FieldType::Map(any()),
        ("map", [values] | [_, values]) => FieldType::Map(Box::new(parse_type(values, place)?)),
        ("object" | "struct" | "record" | "row", members) => {
            let fields = members.iter().map(|member| parse_member(member, place)).collect::<Result<_, _>>()?;
            FieldType::Object { fields, unknown_fields: None }
        }
        ("decimal" | "numeric" | "dec" | "number" | "bignumeric", [_] | [_, _]) => decimal(&arguments, place)?,
        ("decimal" | "numeric" | "dec", []) => {
            let mistake = Mistake::error(place, format!("{} needs a precision and a scale", quoted(text)));
            return Err(mistake.with_hint("write `decimal(10,2)` for 10 digits, 2 of them after the point"));
        }
        (name, [] | [_]) => simple(name).ok_or_else(|| unknown(name))?,
        (name, _) => return Err(unknown(name)),
    };
    let mut field = of_kind(kind);
    if let (FieldType::String | FieldType::Bytes, [length]) = (&field.kind, &arguments[..])
        && !length.eq_ignore_ascii_case("max")
    {
        let digits = length.split_whitespace().next().unwrap_or_default();
        field.max_length = Some(digits.parse().map_err(|_| unknown(text))?);
    }
    field.format = matches!(name.as_str(), "uuid" | "uniqueidentifier").then(|| "uuid".into());
    Ok(field)
}

fn simple(name: &str) -> Option<FieldType> {
    Some(match name {
        "string"
        | "str"
        | "text"
        | "varchar"
        | "char"
        | "character"
        | "character varying"
        | "char varying"
        | "nvarchar"
        | "nchar"
        | "national varchar"
        | "national char"
        | "national character"
        | "national character varying"
        | "varchar2"
        | "nvarchar2"
        | "bpchar"
        | "citext"
        | "clob"
        | "tinytext"
        | "mediumtext"
        | "longtext"
        | "uuid"
        | "uniqueidentifier" => FieldType::String,
        "boolean" | "bool" => FieldType::Boolean,
        "int" | "integer" | "int4" | "int32" | "smallint" | "int2" | "int16" | "tinyint" | "mediumint" | "serial"
        | "smallserial" | "short" => FieldType::Int,
        "bigint" | "long" | "int8" | "int64" | "bigserial" => FieldType::Bigint,
        "double" | "double precision" | "float" | "float4" | "float8" | "float32" | "float64" | "real" | "number" => {
            FieldType::Double
        }
        "timestamp"
        | "timestamptz"
        | "timestamp with time zone"
        | "timestamp without time zone"
        | "timestamp with local time zone"
        | "timestamp_tz"
        | "timestamp_ntz"
        | "timestamp_ltz"
        | "datetime"
        | "datetime2"
        | "datetimeoffset" => FieldType::Timestamp,
        "date" => FieldType::Date,
        "time" | "time without time zone" | "time with time zone" => FieldType::Time,
        "bytes" | "binary" | "varbinary" | "bytea" | "blob" | "longblob" => FieldType::Bytes,
        "json" | "jsonb" | "variant" | "any" => FieldType::Json,
        _ => return None,
    })
}

/// The words outside the brackets in lower case, and what commas separate inside them.
fn split_arguments(text: &str) -> Option<(String, Vec<&str>)> {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let Some(open) = text.find(['(', '<']) else { return Some((words(text), Vec::new())) };
    let close = text.rfind([')', '>']).filter(|close| *close > open)?;
    let mut depth = 0;
    let at_top_comma = |c: char| {
        depth += i32::from(matches!(c, '(' | '<')) - i32::from(matches!(c, ')' | '>'));
        c == ',' && depth == 0
    };
    let arguments = text[open + 1..close].split(at_top_comma).map(str::trim).collect();
    Some((words(&format!("{} {}", &text[..open], &text[close + 1..])), arguments))
}

/// `name: type` or `name type`.
fn parse_member(text: &str, place: &Place) -> Result<Field, Mistake> {
    let (name, kind) = text.split_once([':', ' ']).ok_or_else(|| {
        Mistake::error(place, format!("the member {} has no type", quoted(text))).with_hint("write `struct<id: int>`")
    })?;
    let field = parse_type(kind.trim_start_matches([':', ' ']), place)?;
    Ok(Field { name: name.trim_matches(['"', '`']).into(), ..field })
}

fn decimal(arguments: &[&str], place: &Place) -> Result<FieldType, Mistake> {
    let scale = arguments.get(1).map_or(Ok(0), |scale| scale.parse());
    match (arguments[0].parse(), scale) {
        (Ok(precision @ 1..=MAX_PRECISION), Ok(scale)) if scale <= precision => {
            Ok(FieldType::Decimal { precision, scale })
        }
        _ => Err(Mistake::error(place, format!("there is no type `decimal({})`", arguments.join(",")))
            .with_hint(format!("the precision is 1 to {MAX_PRECISION}, and the scale 0 to the precision"))),
    }
}
