//! A pack: a file of pieces that never change, each of which is read alone and has its own checksum.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::error::{SegmentError, damaged};
use super::storage::{SegmentFile, Storage};

pub(crate) struct Pack {
    pub file: SegmentFile,
    length: AtomicU64,
    is_synced: AtomicBool,
}

/// Where a piece lies. The names of the fields are a stored format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct PackPlace {
    pub file: u64,
    pub offset: u64,
    pub length: u64,
    pub checksum: u32,
}

/// A piece, which keeps its pack from being deleted.
#[derive(Clone)]
pub(crate) struct Packed {
    pub pack: Arc<Pack>,
    pub place: PackPlace,
}

impl Pack {
    pub fn create(storage: &Arc<Storage>) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { file: storage.create_file()?, length: 0.into(), is_synced: false.into() }))
    }

    /// Opens one that a checkpoint lists.
    pub fn open(storage: &Arc<Storage>, number: u64) -> io::Result<Arc<Self>> {
        let file = storage.open_file(number)?;
        Ok(Arc::new(Self { length: file.file.metadata()?.len().into(), is_synced: true.into(), file }))
    }

    pub fn length(&self) -> u64 {
        self.length.load(Ordering::Relaxed)
    }

    /// Only the thread that made the pack may call it, and only before any checkpoint sees a piece of it.
    pub fn append(self: &Arc<Self>, bytes: &[u8]) -> io::Result<Packed> {
        let offset = self.length();
        let length = bytes.len() as u64;
        self.file.file.write_all_at(bytes, offset)?;
        self.length.store(offset + length, Ordering::Relaxed);
        let place = PackPlace { file: self.file.number(), offset, length, checksum: crc32fast::hash(bytes) };
        Ok(Packed { pack: self.clone(), place })
    }

    pub fn sync(&self) -> io::Result<()> {
        if !self.is_synced.load(Ordering::Relaxed) {
            self.file.finish()?;
            self.is_synced.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Whether a restart would find it. The process can read a file that has been deleted.
    pub fn is_whole(&self) -> bool {
        self.file.path().metadata().is_ok_and(|found| found.len() >= self.length())
    }
}

impl Packed {
    pub fn read(&self) -> Result<Vec<u8>, SegmentError> {
        let mut bytes = vec![0; self.place.length as usize];
        self.pack.file.file.read_exact_at(&mut bytes, self.place.offset).map_err(|error| self.unreadable(error))?;
        if crc32fast::hash(&bytes) != self.place.checksum {
            return Err(self.unreadable(damaged("a checksum is wrong")));
        }
        Ok(bytes)
    }

    pub fn unreadable(&self, source: io::Error) -> SegmentError {
        SegmentError::Unreadable { path: self.pack.file.path(), source }
    }
}
