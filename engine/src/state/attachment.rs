//! Bytes that the engine's user stores with checkpoints.

use std::io;
use std::sync::Arc;

use super::chunk::Chunk;
use crate::data::row::EncodedRows;

/// It never changes. So it is compressed and written once, however many checkpoints hold it, and then leaves memory.
#[derive(Clone)]
pub struct Attachment(pub(crate) Arc<Chunk>);

impl Attachment {
    pub fn new(bytes: &[u8]) -> Self {
        let mut rows = EncodedRows::with_room(bytes.len());
        rows.push(bytes, 1);
        Self(Chunk::new(rows))
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let rows = self.0.encoded().map_err(io::Error::other)?;
        Ok(rows.iter().map(|(bytes, _)| bytes).collect::<Vec<_>>().concat())
    }
}
