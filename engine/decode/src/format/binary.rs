//! What Avro and Protobuf share: reading bytes, matching a writer's fields to columns, and writing JSON.

use std::num::NonZeroUsize;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use crate::rows::columns::Spans;
use crate::rows::layout::LayoutNode;
use crate::rows::store::Declined;
use crate::rows::writer::TooLarge;
use crate::scan;
use crate::value::scalar::WireScalar;

/// Why bytes are not a message, in words that follow "it".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("is cut short")]
    CutShort,
    #[error("nests deeper than the limit")]
    TooDeep,
    #[error("expands past the limit on the size of a message")]
    TooLarge,
    #[error("has a number of more than 64 bits")]
    LongOverflow,
    #[error("has an int of more than 32 bits")]
    IntOverflow,
    #[error("has a negative length")]
    NegativeLength,
    #[error("has text that is not UTF-8")]
    NotUtf8,
    #[error("is not a record")]
    NotRecord,
    #[error("goes on after its last field")]
    TrailingBytes,
    #[error("holds more items than its size allows")]
    TooManyItems,
    #[error("takes a branch that its union does not have")]
    UnknownBranch,
    #[error("has a boolean that is neither 0 nor 1")]
    InvalidBoolean,
    #[error("has a symbol that its enum does not")]
    UnknownSymbol,
    #[error("has a map whose entries are no pairs")]
    InvalidMapEntry,
    #[error("is not in order")]
    OutOfOrder,
    #[error("has a wire type that is not valid there")]
    InvalidWireType,
    #[error("has a field number that is not valid")]
    InvalidFieldNumber,
    #[error("has a field whose wire type is not that of its schema")]
    WrongWireType,
}

impl From<TooLarge> for Fault {
    fn from(_: TooLarge) -> Self {
        Self::TooLarge
    }
}

impl From<Fault> for Declined {
    #[inline(always)]
    fn from(_: Fault) -> Self {
        Self
    }
}

/// These readers recurse, so they stop here whatever the limit on nesting allows.
pub(crate) const MAX_LEVELS: usize = 200;

/// The top bit of each of the first so many bytes.
const TOP_BITS: [u128; 16] = {
    let mut masks = [0; 16];
    let mut length = 1;
    while length < 16 {
        masks[length] = masks[length - 1] << 8 | 0x80;
        length += 1;
    }
    masks
};

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn take(&mut self, length: u64) -> Result<&'a [u8], Fault> {
        usize::try_from(length).ok().and_then(|length| self.0.split_off(..length)).ok_or(Fault::CutShort)
    }

    #[inline(always)]
    pub fn array<const LENGTH: usize>(&mut self) -> Result<&'a [u8; LENGTH], Fault> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(Fault::CutShort)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Fault> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok((*byte).into());
        }
        let (value, length) =
            long_varint(self.0).ok_or(if self.0.len() < 10 { Fault::CutShort } else { Fault::LongOverflow })?;
        self.0 = &self.0[length.get()..];
        Ok(value)
    }

    #[inline(always)]
    pub fn zigzag(&mut self) -> Result<i64, Fault> {
        self.varint().map(unzigzag)
    }

    /// Adds the next `length` bytes to a column if they are UTF-8. Else it changes nothing there.
    #[inline(always)]
    pub(crate) fn copy_text(&mut self, length: u64, texts: &mut Spans) -> Result<(), Fault> {
        let ahead = self.0;
        let text = self.take(length)?;
        // A short text is copied with the bytes after it, which takes no call and no loop.
        match ahead.first_chunk::<16>() {
            Some(block) if text.len() < 16 && u128::from_le_bytes(*block) & TOP_BITS[text.len()] == 0 => {
                let end = texts.bytes.len() + text.len();
                texts.bytes.extend_from_slice(block);
                texts.bytes.truncate(end);
                texts.close();
            }
            _ => texts.push(utf8(text)?),
        }
        Ok(())
    }

    /// Avro's bytes: a length in zigzag, and that many.
    #[inline(always)]
    pub fn counted(&mut self) -> Result<&'a [u8], Fault> {
        let length = self.zigzag()?;
        self.take(length.try_into().map_err(|_| Fault::NegativeLength)?)
    }
}

#[inline(never)]
fn long_varint(bytes: &[u8]) -> Option<(u64, NonZeroUsize)> {
    let mut value = 0;
    for place in 0..10 {
        let byte = *bytes.get(place)?;
        value |= u64::from(byte & 0x7f) << (7 * place);
        if byte < if place == 9 { 2 } else { 0x80 } {
            return Some((value, NonZeroUsize::MIN.saturating_add(place)));
        }
    }
    None
}

#[inline(always)]
pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}

#[inline(always)]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&[u8], Fault> {
    if bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() { Ok(bytes) } else { Err(Fault::NotUtf8) }
}

/// Which column each field of a writer's record goes to, worked out once for a batch.
#[derive(Default)]
pub(crate) struct Bindings {
    /// By a struct's node and the address of the writer's fields, whose schema is held for the whole batch.
    starts: HashMap<(usize, usize), usize>,
    columns: Vec<Option<usize>>,
}

impl Bindings {
    /// Where the columns of these fields start, for [`Self::columns`].
    #[inline]
    pub fn bind<F>(&mut self, nodes: &[LayoutNode], node: usize, fields: &[F], name: impl Fn(&F) -> &str) -> usize {
        *self.starts.entry((node, fields.as_ptr().addr())).or_insert_with(|| {
            let column_of = |field: &F| nodes[node].child(name(field).as_bytes());
            let is_own_name = |field: &F, column: usize| nodes[column].column.name == name(field);
            // A column takes one field: that of its own name, or else the first that has another name for it.
            let mut taken: HashSet<_> = fields
                .iter()
                .filter_map(|field| column_of(field).filter(|column| is_own_name(field, *column)))
                .collect();
            let bound = |field| column_of(field).filter(|column| is_own_name(field, *column) || taken.insert(*column));
            self.columns.extend(fields.iter().map(bound));
            self.columns.len() - fields.len()
        })
    }

    #[inline(always)]
    pub fn columns(&self, places: Range<usize>) -> &[Option<usize>] {
        &self.columns[places]
    }
}

/// The value of a field that says what a message is, or that holds the row.
pub(crate) enum Member<'a, M> {
    /// A boolean is `true` or `false`.
    Text(&'a [u8]),
    Other(M),
}

impl<'a, M> Member<'a, M> {
    pub fn of(value: WireScalar<'a>) -> Option<Self> {
        match value {
            WireScalar::Text(text) => Some(Self::Text(text)),
            WireScalar::Boolean(value) => Some(Self::Text(if value { b"true" } else { b"false" })),
            _ => None,
        }
    }
}

/// JSON text under construction. One with no limit keeps nothing, for values that are only to be checked.
pub(crate) struct JsonWriter {
    pub text: Vec<u8>,
    limit: Option<usize>,
}

impl JsonWriter {
    pub fn new(limit: Option<usize>) -> Self {
        Self { text: Vec::new(), limit }
    }

    #[inline]
    fn write(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<(), Fault> {
        let Some(limit) = self.limit else { return Ok(()) };
        write(&mut self.text);
        if self.text.len() > limit { Err(Fault::TooLarge) } else { Ok(()) }
    }

    pub fn raw(&mut self, text: &str) -> Result<(), Fault> {
        self.write(|out| out.extend_from_slice(text.as_bytes()))
    }

    pub fn json(&mut self, value: &[u8]) -> Result<(), Fault> {
        self.write(|out| out.extend_from_slice(value))
    }

    /// Writes a checked object or array again, and leaves each value to `write`, which also gets its key.
    pub fn rewrite(
        &mut self,
        json: &[u8],
        mut write: impl FnMut(&[u8], &[u8], &mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.json(&json[..1])?;
        for (key, value) in scan::parts(json, 0) {
            let key = (!key.is_empty()).then(|| scan::text(key));
            self.part(key.as_deref())?;
            write(key.as_deref().unwrap_or_default(), &json[value], self)?;
        }
        self.json(&json[json.len() - 1..])
    }

    pub fn scalar(&mut self, value: WireScalar) -> Result<(), Fault> {
        self.write(|out| value.write_json(out))
    }

    /// Starts an item, or with a key a member.
    pub fn part(&mut self, key: Option<&[u8]>) -> Result<(), Fault> {
        self.write(|out| {
            if !matches!(out.last(), Some(b'[' | b'{')) {
                out.push(b',');
            }
            if let Some(key) = key {
                scan::quote(key, out);
                out.push(b':');
            }
        })
    }
}
