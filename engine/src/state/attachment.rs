//! Bytes that the engine's user stores with checkpoints.

use std::io;
use std::sync::Arc;

use super::chunk::Chunk;
use crate::data::row::EncodedRows;

/// It never changes. So it is compressed and written once, however many checkpoints hold it, and then leaves memory.
#[derive(Clone)]
pub struct Attachment {
    pub(crate) chunk: Arc<Chunk>,
    /// Otherwise it goes into the manifest. In a pack it would soon be dead, and have its neighbours written again.
    pub(crate) lasts: bool,
}

impl Attachment {
    pub fn new(bytes: &[u8]) -> Self {
        let mut rows = EncodedRows::with_room(bytes.len());
        rows.push(bytes, 1);
        Self { chunk: Chunk::new(rows), lasts: true }
    }

    /// For bytes that the next checkpoint will have others in place of.
    pub fn for_one_checkpoint(bytes: &[u8]) -> Self {
        Self { lasts: false, ..Self::new(bytes) }
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let rows = self.chunk.encoded().map_err(io::Error::other)?;
        Ok(rows.iter().map(|(bytes, _)| bytes).collect::<Vec<_>>().concat())
    }
}
