//! What Debezium sends in place of a large value that an update did not touch.

use crate::rows::columns::{Builder, Values};
use crate::value::scalar::WireScalar;

const MARKER: &[u8] = b"__debezium_unavailable_value";
const AS_BASE64: &[u8] = b"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const AS_HSTORE: &[u8] = br#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#;
const AS_UUID: &[u8] = b"b68a35a7-17ad-35b3-af2a-ae46edb4545a";

pub(crate) fn is_marker(value: WireScalar) -> bool {
    matches!(value, WireScalar::Text(MARKER | AS_BASE64 | AS_HSTORE | AS_UUID) | WireScalar::Bytes(MARKER))
}

/// Whether the last row of a list is the marker, with one integer for each of its bytes.
pub(crate) fn spells_marker(list: &Builder, items: &Builder) -> bool {
    let Values::List(ends) = &list.values else { return false };
    let [.., start, end] = ends[..] else { return false };
    let row = start as usize..end as usize;
    match &items.values {
        Values::Int(values) => values[row].iter().copied().eq(MARKER.iter().map(|byte| i32::from(*byte))),
        Values::Bigint(values) => values[row].iter().copied().eq(MARKER.iter().map(|byte| i64::from(*byte))),
        _ => false,
    }
}
