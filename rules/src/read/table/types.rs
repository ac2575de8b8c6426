//! The type of a column, as a database spells it.

use super::Skip;
use crate::read::constraint::{self};
use crate::read::types::parse_type;
use crate::{Field, FieldType, Place, UnknownFields};

/// A type as a database spells it, which is looser than a native contract may be.
pub(crate) fn database_type(text: &str, place: &Place) -> Result<Field, Skip> {
    let lower = text.trim().to_lowercase();
    let wrapper = ["lowcardinality(", "nullable("].into_iter().find(|wrapper| lower.starts_with(wrapper));
    if let Some(wrapper) = wrapper.filter(|_| lower.ends_with(')') && lower.matches('(').count() <= 3) {
        return database_type(&text.trim()[wrapper.len()..text.trim().len() - 1], place);
    }
    let bare = lower.trim_end_matches(" zerofill").trim_end_matches(" binary").trim_end_matches(" signed");
    let (signed, is_unsigned) = bare.strip_suffix(" unsigned").map_or((bare, false), |signed| (signed, true));
    // SQL Server quotes the name of a type.
    let unquoted = if signed.starts_with('"') { signed.replacen('"', "", 2) } else { signed.into() };
    let signed = unquoted.as_str();
    let (name, size) = signed.split_at(signed.find('(').unwrap_or(signed.len()));
    let is_unsigned = is_unsigned || name.starts_with("uint");
    let native = match (name.trim_end(), size) {
        ("numeric" | "decimal" | "dec" | "bignumeric" | "money" | "smallmoney", "") => "double",
        ("double" | "float" | "real" | "double precision" | "binary_float" | "binary_double", _) => "double",
        ("number", "(*,0)" | "(*, 0)") => "decimal(38,0)",
        ("numeric" | "decimal" | "dec", _) if is_wide_fraction(size) => "double",
        ("hstore", _) => "json",
        (name, _) if name.starts_with("interval ") => "string",
        ("xml" | "inet" | "cidr" | "macaddr" | "interval" | "fixedstring" | "set", _) => "string",
        ("ntext" | "nclob" | "longvarchar" | "long varchar", _) => "string",
        ("tinyblob" | "mediumblob" | "image" | "raw" | "long raw" | "longvarbinary" | "long varbinary", _) => "bytes",
        ("smalldatetime" | "datetime64", _) => "timestamp",
        ("timetz", _) => "time",
        ("bit", "" | "(1)") | ("tinyint", "(1)") if !is_unsigned => "boolean",
        ("year" | "uint8" | "uint16", _) => "int",
        ("bigint" | "uint64", _) if is_unsigned => "decimal(20,0)",
        ("int" | "integer" | "uint32", _) if is_unsigned => "bigint",
        _ if signed == lower => text,
        _ => signed,
    };
    let mut field = parse_type(native, place)?;
    if is_unsigned {
        constraint::set_range_of_type(&mut field, Some("0"), None, place)?;
    } else if matches!(signed, "smallint" | "int2") {
        constraint::set_range_of_type(&mut field, Some("-32768"), Some("32767"), place)?;
    }
    if let FieldType::Object { fields, unknown_fields } = &mut field.kind
        && fields.is_empty()
    {
        *unknown_fields = Some(UnknownFields::Allow);
    }
    Ok(field)
}

/// Whether `(PRECISION, SCALE)` has a fraction, and more digits than a `decimal` holds.
fn is_wide_fraction(size: &str) -> bool {
    let mut numbers = size.trim_matches(['(', ')']).split(',').map(|number| number.trim().parse::<u16>());
    matches!((numbers.next(), numbers.next()), (Some(Ok(39..)), Some(Ok(1..))))
}
