//! What Avro and Protobuf share: reading bytes, matching a writer's fields to columns, and writing JSON.

use std::num::NonZeroUsize;
use std::ops::Range;

use foldhash::HashMap;

use super::json;
use crate::batch::columns::Spans;
use crate::batch::layout::Node;
use crate::value::scalar::Scalar;

/// Why bytes are not a message, in words that follow "it".
pub type Fault = &'static str;

pub const CUT_SHORT: Fault = "is cut short";
pub(crate) const TOO_DEEP: Fault = "nests deeper than the limit";
pub(crate) const TOO_LARGE: Fault = "expands past the limit on the size of a message";
/// These readers recurse, so they stop here whatever the limit on nesting allows.
pub(crate) const MAX_LEVELS: usize = 200;

/// The top bit of each of the first so many bytes.
const TOP_BITS: [u128; 16] = {
    let (mut masks, mut length) = ([0; 16], 1);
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
        let taken;
        (taken, self.0) = usize::try_from(length).ok().and_then(|at| self.0.split_at_checked(at)).ok_or(CUT_SHORT)?;
        Ok(taken)
    }

    #[inline(always)]
    pub fn array<const LENGTH: usize>(&mut self) -> Result<&'a [u8; LENGTH], Fault> {
        let taken;
        (taken, self.0) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        Ok(taken)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Fault> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok((*byte).into());
        }
        let (value, length) = long_varint(self.0).ok_or(if self.0.len() < 10 {
            CUT_SHORT
        } else {
            "has a number of more than 64 bits"
        })?;
        self.0 = &self.0[length.get()..];
        Ok(value)
    }

    #[inline(always)]
    pub fn zigzag(&mut self) -> Result<i64, Fault> {
        self.varint().map(unzigzag)
    }

    /// Adds the next `length` bytes to a column if they are UTF-8. Else it changes nothing there.
    #[inline(always)]
    pub(crate) fn copy_text(&mut self, length: u64, texts: &mut Spans) -> Option<()> {
        let ahead = self.0;
        let text = self.take(length).ok()?;
        // A short text is copied with the bytes after it, which takes no call and no loop.
        match ahead.first_chunk::<16>() {
            Some(block) if text.len() < 16 && u128::from_le_bytes(*block) & TOP_BITS[text.len()] == 0 => {
                let end = texts.bytes.len() + text.len();
                texts.bytes.extend_from_slice(block);
                texts.bytes.truncate(end);
                texts.close();
            }
            _ => texts.push(utf8(text).ok()?),
        }
        Some(())
    }

    /// Avro's bytes: a length in zigzag, and that many.
    #[inline(always)]
    pub fn counted(&mut self) -> Result<&'a [u8], Fault> {
        let length = self.zigzag()?;
        self.take(length.try_into().map_err(|_| "has a negative length")?)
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
    if bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() {
        Ok(bytes)
    } else {
        Err("has text that is not UTF-8")
    }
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
    pub fn bind<F>(&mut self, nodes: &[Node], node: usize, fields: &[F], name: impl Fn(&F) -> &str) -> usize {
        *self.starts.entry((node, fields.as_ptr().addr())).or_insert_with(|| {
            self.columns.extend(fields.iter().map(|field| nodes[node].child(name(field).as_bytes())));
            self.columns.len() - fields.len()
        })
    }

    #[inline(always)]
    pub fn columns(&self, places: Range<usize>) -> &[Option<usize>] {
        &self.columns[places]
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
        if self.text.len() > limit { Err(TOO_LARGE) } else { Ok(()) }
    }

    pub fn raw(&mut self, text: &str) -> Result<(), Fault> {
        self.write(|out| out.extend_from_slice(text.as_bytes()))
    }

    pub fn scalar(&mut self, value: Scalar) -> Result<(), Fault> {
        self.write(|out| value.write_json(out))
    }

    /// Starts an item, or with a key a member.
    pub fn part(&mut self, key: Option<&[u8]>) -> Result<(), Fault> {
        self.write(|out| {
            if !matches!(out.last(), Some(b'[' | b'{')) {
                out.push(b',');
            }
            if let Some(key) = key {
                json::quote(key, out);
                out.push(b':');
            }
        })
    }
}
