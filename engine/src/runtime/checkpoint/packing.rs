//! Puts the chunks and small segments of a checkpoint in packs, so that each is written once, and keeps the packs few.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use crate::state::chunk::{Chunk, piece_of};
use crate::state::error::SegmentError;
use crate::state::keys::{Segment, SegmentBytes};
use crate::state::pack::{Pack, Packed};
use crate::state::storage::Storage;

/// A smaller chunk is hardly longer than a reference to it, and stays in the manifest.
const LEAST_PACKED_BYTES: usize = 512;
/// This many packs of like size are written again as one, unless they are large.
const PACKS_OF_A_SIZE: usize = 8;
const LARGE_PACK_BYTES: u64 = 64 << 20;

pub enum Piece<'a> {
    Rows(&'a Chunk),
    Keys(&'a Segment, &'a [u8]),
}

impl<'a> Piece<'a> {
    pub fn of_chunk(chunk: &'a Chunk, storage: &Storage) -> Option<Self> {
        (chunk.bytes >= storage.scaled(LEAST_PACKED_BYTES) || chunk.packed().is_some()).then_some(Self::Rows(chunk))
    }

    pub fn of_segment(segment: &'a Segment) -> Option<Self> {
        if let SegmentBytes::Memory(bytes) = &segment.bytes { Some(Self::Keys(segment, bytes)) } else { None }
    }

    fn packed(&self) -> Option<Packed> {
        match self {
            Self::Rows(chunk) => chunk.packed(),
            Self::Keys(segment, _) => segment.packed.lock().clone(),
        }
    }

    fn bytes(&self) -> Result<Vec<u8>, SegmentError> {
        Ok(match self {
            Self::Rows(chunk) => match chunk.packed() {
                Some(packed) if chunk.footprint().memory_bytes < chunk.bytes => packed.read()?,
                _ => piece_of(&*chunk.encoded()?),
            },
            Self::Keys(_, bytes) => bytes.to_vec(),
        })
    }

    fn move_to(&self, packed: Packed, storage: &Storage) {
        match self {
            Self::Rows(chunk) => chunk.move_to(packed, storage.caches_chunk_of(chunk.bytes)),
            Self::Keys(segment, _) => *segment.packed.lock() = Some(packed),
        }
    }
}

/// The packs whose pieces are to move to a new one: those that are mostly dead or are missing, and many of like size.
fn to_rewrite(pieces: &[Piece<'_>]) -> BTreeSet<u64> {
    let mut live = BTreeMap::new();
    for Packed { pack, place } in pieces.iter().filter_map(Piece::packed) {
        live.entry(place.file).or_insert((pack, 0)).1 += place.length;
    }
    let mut files = BTreeSet::new();
    let mut by_size = BTreeMap::<_, Vec<_>>::new();
    for (file, (pack, bytes)) in live {
        if bytes * 2 < pack.length() || !pack.is_whole() {
            files.insert(file);
        } else if bytes < LARGE_PACK_BYTES {
            by_size.entry(bytes.max(1).ilog(PACKS_OF_A_SIZE as u64)).or_default().push(file);
        }
    }
    files.extend(by_size.into_values().filter(|alike| alike.len() >= PACKS_OF_A_SIZE).flatten());
    files
}

/// Afterwards every piece is in a pack.
pub fn pack_all(pieces: &[Piece<'_>], storage: &Arc<Storage>) -> io::Result<()> {
    let rewritten = to_rewrite(pieces);
    let is_due = |piece: &&Piece<'_>| piece.packed().is_none_or(|packed| rewritten.contains(&packed.place.file));
    let mut due = pieces.iter().filter(is_due).peekable();
    while due.peek().is_some() {
        let pack = Pack::create(storage)?;
        let mut written = Vec::new();
        while let Some(piece) = due.next_if(|_| pack.length() < 4 * LARGE_PACK_BYTES) {
            match piece.bytes() {
                Ok(bytes) => written.push((piece, pack.append(&bytes)?)),
                // It stays where it is, and fails the view that reads it. All other state can still be saved.
                Err(error) => storage.report_damage(&error),
            }
        }
        pack.sync()?;
        for (piece, packed) in written {
            piece.move_to(packed, storage);
        }
    }
    Ok(())
}
