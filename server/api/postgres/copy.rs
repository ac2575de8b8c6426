//! `COPY ... TO STDOUT`: its options, and the bytes of its formats.

use bytes::{BufMut, BytesMut};

use super::Error;
use super::word::Word;

/// The signature, no flags and no extension.
const BINARY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const BINARY_TRAILER: &[u8] = b"\xff\xff";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CopyFormat {
    Binary,
    Text { has_header: bool },
    Csv { has_header: bool },
}

impl CopyFormat {
    /// From the words after `STDOUT`, with or without brackets.
    pub fn of(options: &[Word]) -> Result<Self, Error> {
        let words: Vec<_> = options.iter().map(|word| word.value().to_lowercase()).collect();
        let mut format = "text";
        let mut has_header = false;
        let mut before = "";
        for word in words.iter().map(String::as_str) {
            match (before, word) {
                (_, "with" | "(" | ")" | "," | "format") | ("header", "true" | "on" | "1") => {}
                (_, "binary" | "csv" | "text") => format = word,
                (_, "header") => has_header = true,
                ("header", "false" | "off" | "0") => has_header = false,
                _ => return Err(Error::unsupported(format!("COPY takes only FORMAT and HEADER, and not `{word}`"))),
            }
            before = word;
        }
        match format {
            "binary" if has_header => Err(Error::unsupported("COPY has no HEADER in the binary format")),
            "binary" => Ok(Self::Binary),
            "csv" => Ok(Self::Csv { has_header }),
            _ => Ok(Self::Text { has_header }),
        }
    }

    /// What comes before the rows.
    pub fn header(self, names: impl Iterator<Item = String>) -> BytesMut {
        match self {
            Self::Binary => BINARY_HEADER.into(),
            Self::Text { has_header: true } | Self::Csv { has_header: true } => self.line(names.map(Some)),
            Self::Text { has_header: false } | Self::Csv { has_header: false } => BytesMut::new(),
        }
    }

    pub fn trailer(self) -> BytesMut {
        if self == Self::Binary { BINARY_TRAILER.into() } else { BytesMut::new() }
    }

    /// One row as text or CSV.
    pub fn line(self, values: impl Iterator<Item = Option<String>>) -> BytesMut {
        let is_csv = matches!(self, Self::Csv { .. });
        let mut line = BytesMut::new();
        for (place, value) in values.enumerate() {
            if place > 0 {
                line.put_u8(if is_csv { b',' } else { b'\t' });
            }
            line.put_slice(if is_csv { csv_field(value) } else { text_field(value) }.as_bytes());
        }
        line.put_u8(b'\n');
        line
    }
}

fn text_field(value: Option<String>) -> String {
    let escaped =
        |text: String| text.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r").replace('\t', r"\t");
    value.map_or(r"\N".into(), escaped)
}

/// Quotes tell empty text from NULL, and `\.` from the end of the data.
fn csv_field(value: Option<String>) -> String {
    match value {
        Some(text) if text.is_empty() || text == r"\." || text.contains([',', '"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        other => other.unwrap_or_default(),
    }
}
