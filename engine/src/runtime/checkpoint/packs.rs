//! Packs: files that hold the small, unchanging pieces of state that stay in memory, so that each is written once.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};

use serde::{Deserialize, Serialize};

use crate::state::keys::damaged;
use crate::state::storage::{SegmentFile, Storage, due_for_merging};

/// Where a piece lies. The names of the fields are a stored format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PackPlace {
    pub file: u64,
    offset: u64,
    length: u64,
    checksum: u32,
}

/// A chunk of rows or a small segment. It is known by its address, since it never changes where it is.
pub type Piece = Arc<dyn Any + Send + Sync>;

fn address(piece: &Piece) -> usize {
    Arc::as_ptr(piece).addr()
}

/// What the packs of one checkpoint hold.
#[derive(Default)]
pub struct Packs {
    /// The weak pointer keeps any other piece from getting the address.
    pieces: HashMap<usize, (Weak<dyn Any + Send + Sync>, PackPlace)>,
    /// The length of each file.
    lengths: BTreeMap<u64, u64>,
}

impl Packs {
    /// Reads a piece. Call [`Self::note`] with what becomes of it.
    pub fn read(&mut self, place: PackPlace, storage: &Arc<Storage>) -> io::Result<Vec<u8>> {
        let file = storage.open_file(place.file)?.file;
        self.lengths.insert(place.file, file.metadata()?.len());
        let mut bytes = vec![0; place.length as usize];
        file.read_exact_at(&mut bytes, place.offset)?;
        if crc32fast::hash(&bytes) == place.checksum { Ok(bytes) } else { Err(damaged("a checksum is wrong")) }
    }

    pub fn note(&mut self, piece: &Piece, place: PackPlace) {
        self.pieces.insert(address(piece), (Arc::downgrade(piece), place));
    }

    pub fn holds(&self, piece: &Piece) -> bool {
        self.pieces.contains_key(&address(piece))
    }

    /// The packs whose pieces are to move to the next one: those that are mostly dead, missing or cut short, and some of
    /// like size.
    fn to_rewrite(&self, storage: &Storage) -> BTreeSet<u64> {
        let mut live = BTreeMap::<u64, u64>::new();
        for (_, place) in self.pieces.values().filter(|(piece, _)| piece.strong_count() > 0) {
            *live.entry(place.file).or_default() += place.length;
        }
        let is_whole =
            |file: &u64| storage.path_of(*file).metadata().is_ok_and(|found| found.len() == self.lengths[file]);
        let is_due = |file: &u64, bytes: &mut u64| *bytes * 2 < self.lengths[file] || !is_whole(file);
        let mut files: BTreeSet<_> = live.extract_if(.., is_due).map(|(file, _)| file).collect();
        let mut by_size: Vec<_> = live.into_iter().collect();
        by_size.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        let sizes: Vec<_> = by_size.iter().map(|(_, bytes)| Some(*bytes)).collect();
        if let Some(range) = due_for_merging(&sizes, |_| true) {
            files.extend(by_size[range].iter().map(|(file, _)| file));
        }
        files
    }
}

/// Finds each piece of a checkpoint a place: where the last checkpoint had it, or else in a new pack.
pub struct PackWriter<'a> {
    storage: &'a Arc<Storage>,
    pub earlier: &'a Packs,
    rewritten: BTreeSet<u64>,
    now: Packs,
    pack: Option<(SegmentFile, BufWriter<std::fs::File>)>,
}

impl<'a> PackWriter<'a> {
    pub fn new(earlier: &'a Packs, storage: &'a Arc<Storage>) -> Self {
        Self { storage, earlier, rewritten: earlier.to_rewrite(storage), now: Packs::default(), pack: None }
    }

    /// `bytes` is called only if the piece must be written.
    pub fn place(&mut self, piece: &Piece, bytes: impl FnOnce() -> Vec<u8>) -> io::Result<PackPlace> {
        let known = self.earlier.pieces.get(&address(piece)).map(|(_, place)| *place);
        let place = match known.filter(|place| !self.rewritten.contains(&place.file)) {
            Some(place) => {
                self.now.lengths.insert(place.file, self.earlier.lengths[&place.file]);
                place
            }
            None => self.append(&bytes())?,
        };
        self.now.note(piece, place);
        Ok(place)
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<PackPlace> {
        let (pack, out) = match &mut self.pack {
            Some(open) => open,
            None => {
                let pack = self.storage.create_file()?;
                let out = BufWriter::with_capacity(1 << 20, pack.file.try_clone()?);
                self.pack.insert((pack, out))
            }
        };
        out.write_all(bytes)?;
        let length = bytes.len() as u64;
        let end = self.now.lengths.entry(pack.number()).or_default();
        let offset = std::mem::replace(end, *end + length);
        Ok(PackPlace { file: pack.number(), offset, length, checksum: crc32fast::hash(bytes) })
    }

    /// Gives what the packs hold now, and the new pack if there is one.
    pub fn finish(self) -> io::Result<(Packs, Option<SegmentFile>)> {
        let Some((pack, mut out)) = self.pack else { return Ok((self.now, None)) };
        out.flush()?;
        pack.finish()?;
        Ok((self.now, Some(pack)))
    }
}
