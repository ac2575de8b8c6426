//! The state of an operator or table, as records that a checkpoint can write while reading goes on.

use std::sync::Arc;

use crate::change::Change;
use crate::row::{Encoder, Rows};

/// Records of bytes, each with a weight. Large states hand over chunks that they share rather than copies.
#[derive(Clone, Debug, Default)]
pub(crate) struct Saved {
    parts: Vec<Part>,
}

/// Some rows, in whichever form they were cheapest to keep.
#[derive(Clone, Debug)]
pub(crate) enum Part {
    Encoded(Arc<Rows>),
    Columns(Arc<Change>),
}

impl Part {
    pub fn len(&self) -> usize {
        match self {
            Self::Encoded(rows) => rows.len(),
            Self::Columns(change) => change.len,
        }
    }

    pub fn encoded(&self) -> Arc<Rows> {
        match self {
            Self::Encoded(rows) => rows.clone(),
            Self::Columns(change) => {
                let (encoder, mut rows) = (Encoder::new(&change.columns), Rows::default());
                (0..change.len).for_each(|row| rows.push_with(change.weight(row), |out| encoder.write(row, out)));
                Arc::new(rows)
            }
        }
    }
}

impl Saved {
    pub fn share(&mut self, part: Part) {
        self.parts.push(part);
    }

    pub fn record(&mut self, weight: i64, write: impl FnOnce(&mut Vec<u8>)) {
        let open = |rows: &Arc<Rows>| Arc::strong_count(rows) == 1 && rows.bytes() < 1 << 20;
        if !matches!(self.parts.last(), Some(Part::Encoded(rows)) if open(rows)) {
            self.parts.push(Part::Encoded(Arc::default()));
        }
        if let Some(Part::Encoded(rows)) = self.parts.last_mut() {
            Arc::make_mut(rows).push_with(weight, write);
        }
    }

    pub fn chunks(&self) -> impl Iterator<Item = Arc<Rows>> {
        self.parts.iter().map(Part::encoded)
    }

    pub fn len(&self) -> usize {
        self.parts.iter().map(Part::len).sum()
    }

    /// Hands each record to `read`, and stops at the first that it cannot read.
    pub fn each(&self, mut read: impl FnMut(Fields<'_>, i64) -> Option<()>) -> Option<()> {
        self.chunks().try_for_each(|rows| rows.iter().try_for_each(|(record, weight)| read(Fields(record), weight)))
    }
}

/// Appends an integer of a record: zigzag, then seven bits to a byte.
pub(crate) fn put_integer(value: impl Into<i128>, out: &mut Vec<u8>) {
    let value: i128 = value.into();
    let mut rest = ((value << 1) ^ (value >> 127)).cast_unsigned();
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// Appends bytes of a record, after their length.
pub(crate) fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_integer(bytes.len() as i128, out);
    out.extend_from_slice(bytes);
}

/// Like [`put_bytes`] for what `write` appends, without a copy. Gives where those bytes start.
#[inline(always)]
pub(crate) fn put_written(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> usize {
    let start = out.len() + 1;
    out.push(0);
    write(out);
    let len = out.len() - start;
    if len < 0x40 {
        out[start - 1] = 2 * len as u8;
        return start;
    }
    let mut length = Vec::new();
    put_integer(len as i128, &mut length);
    out.splice(start - 1..start, length);
    out.len() - len
}

/// What is left to read of a record.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn integer<T: TryFrom<i128>>(&mut self) -> Option<T> {
        let mut value = 0_u128;
        for shift in (0..128).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u128::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return ((value >> 1).cast_signed() ^ -(value & 1).cast_signed()).try_into().ok();
            }
        }
        None
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let len: usize = self.integer()?;
        self.0.split_off(..len)
    }
}
