//! Rows that never change. They start in memory, and leave it once they are in a pack.

use std::io;
use std::sync::Arc;

use parking_lot::RwLock;
use stipule_decode::Micros;
use stipule_decode::record::{Fields, put_bytes, put_integer};

use super::error::{SegmentError, damaged};
use super::pack::Packed;
use super::storage::RowCharge;
use crate::data::change::Change;
use crate::data::row::EncodedRows;

pub(crate) struct Chunk {
    pub len: usize,
    /// What its rows take while they are in memory.
    pub bytes: usize,
    /// No row has a later time, in the column that scans go by.
    pub newest: Micros,
    held: RwLock<ChunkPlace>,
}

/// Some rows, in whichever form they were cheapest to keep.
#[derive(Clone)]
pub(crate) enum ChunkRows {
    Encoded(Arc<EncodedRows>),
    Columns(Change),
}

enum ChunkPlace {
    Memory { rows: ChunkRows, _charge: Option<RowCharge> },
    Both(ChunkRows, Packed),
    File(Packed),
}

impl Chunk {
    pub fn new(rows: EncodedRows) -> Arc<Self> {
        Self::in_memory(rows, Micros::MAX, None)
    }

    pub fn in_memory(mut rows: EncodedRows, newest: Micros, _charge: Option<RowCharge>) -> Arc<Self> {
        rows.shrink();
        let len = rows.len();
        let bytes = rows.bytes();
        let held = ChunkPlace::Memory { rows: ChunkRows::Encoded(Arc::new(rows)), _charge };
        Arc::new(Self { len, bytes, newest, held: held.into() })
    }

    pub fn of_columns(change: Change, bytes: usize) -> Arc<Self> {
        let len = change.len;
        let held = ChunkPlace::Memory { rows: ChunkRows::Columns(change), _charge: None };
        Arc::new(Self { len, bytes, newest: Micros::MAX, held: held.into() })
    }

    pub fn in_file(packed: Packed, len: usize, bytes: usize, newest: Micros) -> Arc<Self> {
        Arc::new(Self { len, bytes, newest, held: ChunkPlace::File(packed).into() })
    }

    pub fn rows(&self) -> Result<ChunkRows, SegmentError> {
        let packed = match &*self.held.read() {
            ChunkPlace::Memory { rows, .. } | ChunkPlace::Both(rows, _) => return Ok(rows.clone()),
            ChunkPlace::File(packed) => packed.clone(),
        };
        Ok(ChunkRows::Encoded(Arc::new(unpack_rows(&packed)?)))
    }

    pub fn encoded(&self) -> Result<Arc<EncodedRows>, SegmentError> {
        Ok(match self.rows()? {
            ChunkRows::Encoded(rows) => rows,
            ChunkRows::Columns(change) => Arc::new(EncodedRows::of(&change)),
        })
    }

    pub fn packed(&self) -> Option<Packed> {
        match &*self.held.read() {
            ChunkPlace::Memory { .. } => None,
            ChunkPlace::Both(_, packed) | ChunkPlace::File(packed) => Some(packed.clone()),
        }
    }

    /// Says where its records have been written. Unless it `stays`, it leaves memory.
    pub fn move_to(&self, packed: Packed, stays: bool) {
        let mut held = self.held.write();
        *held = match &*held {
            ChunkPlace::Memory { rows, .. } | ChunkPlace::Both(rows, _) if stays => {
                ChunkPlace::Both(rows.clone(), packed)
            }
            _ => ChunkPlace::File(packed),
        };
    }

    pub fn footprint(&self) -> Footprint {
        match &*self.held.read() {
            ChunkPlace::Memory { .. } => Footprint { memory_bytes: self.bytes, disk_bytes: 0 },
            ChunkPlace::Both(_, packed) => Footprint { memory_bytes: self.bytes, disk_bytes: packed.place.length },
            ChunkPlace::File(packed) => Footprint { memory_bytes: size_of::<Self>(), disk_bytes: packed.place.length },
        }
    }
}

/// What some state takes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    pub memory_bytes: usize,
    pub disk_bytes: u64,
}

impl std::iter::Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        for part in parts {
            sum.memory_bytes += part.memory_bytes;
            sum.disk_bytes += part.disk_bytes;
        }
        sum
    }
}

/// The rows as a pack holds them.
pub(crate) fn piece_of(rows: &EncodedRows) -> Vec<u8> {
    lz4_flex::compress_prepend_size(&records_of(rows))
}

pub(crate) fn unpack_rows(packed: &Packed) -> Result<EncodedRows, SegmentError> {
    let records = lz4_flex::decompress_size_prepended(&packed.read()?).map_err(|error| damaged(&error.to_string()));
    records.and_then(|records| read_records(&records)).map_err(|error| packed.unreadable(error))
}

/// The rows as a manifest holds them.
pub(crate) fn records_of(rows: &EncodedRows) -> Vec<u8> {
    let mut out = Vec::with_capacity(rows.bytes());
    for (record, weight) in rows.iter() {
        put_integer(weight, &mut out);
        put_bytes(record, &mut out);
    }
    out
}

pub(crate) fn read_records(bytes: &[u8]) -> io::Result<EncodedRows> {
    let mut rows = EncodedRows::with_room(bytes.len());
    let mut fields = Fields(bytes);
    while !fields.0.is_empty() {
        let (weight, record) = fields.integer().zip(fields.bytes()).ok_or_else(|| damaged("a record is cut short"))?;
        rows.push(record, weight);
    }
    Ok(rows)
}
