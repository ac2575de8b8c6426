//! The row of a message as JSON text, for what judges a message whole, such as a JSON Schema.

use std::borrow::Cow;

use serde_json::Value;

use super::Decoder;
use crate::format::csv;
use crate::raw::Origin;
use crate::rows::layout::ROOT;
use crate::{ColumnType, Envelope, RawBatch, scan};

impl Decoder {
    /// Without framing or envelope, and **not masked**. The message is one that has a row.
    pub fn row_as_json<'a>(&self, raw: &'a RawBatch, message: usize, schema_id: Option<&str>) -> Option<Cow<'a, [u8]>> {
        let payload = raw.payload(message)?;
        let reads_json = matches!(self.stream.format, None | Some(crate::WireFormat::Json)) || raw.kafka.is_none();
        let text = match raw.origin {
            Origin::Cells(_) => return self.typed_cells(payload).map(Cow::Owned),
            Origin::Messages if schema_id.is_none() && reads_json && scan::opens_object(payload) => {
                Cow::Borrowed(payload)
            }
            _ => Cow::Owned(self.to_json(payload, schema_id)?),
        };
        if self.stream.envelope == Envelope::None {
            return Some(text);
        }
        let is_event = self.stream.envelope == Envelope::Debezium;
        let object = scan::document(&text, self.limits.nesting_depth).ok().filter(|value| value.starts_with(b"{"))?;
        let wrapped = scan::unwrapped(object).filter(|_| is_event || self.nodes[ROOT].child(b"payload").is_none());
        let inner = wrapped.map_or(object, |(_, payload)| payload);
        let row = if is_event && inner.starts_with(b"{") { scan::members(inner, ["after"])[0]? } else { inner };
        Some(Cow::Owned(row.to_vec()))
    }

    /// A cell of a CSV file is text, unless its column is of another type and it reads as JSON.
    fn typed_cells(&self, payload: &[u8]) -> Option<Vec<u8>> {
        let mut row: Value = serde_json::from_slice(payload).ok()?;
        for column in self.stream.columns.iter().filter(|column| !matches!(column.kind, ColumnType::String)) {
            if let Some(cell) = row.get_mut(&column.name)
                && let Some(value) =
                    cell.as_str().and_then(|text| serde_json::from_slice(&csv::plain(column, text.as_bytes())).ok())
            {
                *cell = value;
            }
        }
        serde_json::to_vec(&row).ok()
    }
}
