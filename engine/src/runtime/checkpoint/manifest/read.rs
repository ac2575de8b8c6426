//! Reads a manifest. It opens every file that this refers to, and leaves large chunks and blocks to be read when needed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::sync::Arc;

use stipule_decode::record::Fields;

use super::{CHUNK, Checkpoint, KEYS, ListedKeys, MAGIC, NO_FILE, RECORDS, RUN, SegmentPlace};
use crate::graph::catalog::Name;
use crate::runtime::checkpoint::frame::read_frame;
use crate::runtime::engine::EngineState;
use crate::state::attachment::Attachment;
use crate::state::chunk::{Chunk, read_records, unpack_rows};
use crate::state::error::{SegmentError, damaged};
use crate::state::keys::{KeyRun, SavedKeys, Segment, SegmentBytes, SegmentSummary};
use crate::state::pack::{Pack, PackPlace, Packed};
use crate::state::runs::Run;
use crate::state::saved::{Saved, SavedPart};
use crate::state::storage::Storage;

/// This much of the chunks is checked at the start, and the rest when it is read. After a failure, all is checked.
const CHECKED_BYTES: u64 = 512 << 20;

pub fn read_format(input: &mut impl Read) -> io::Result<u32> {
    let mut magic = [0; MAGIC.len()];
    input.read_exact(&mut magic)?;
    let format = read_frame(input)?.try_into().ok().filter(|_| magic == *MAGIC);
    Ok(u32::from_le_bytes(format.ok_or_else(|| damaged("it is not a checkpoint"))?))
}

/// Reads a manifest from after its format on.
pub struct ManifestReader<'a> {
    format: u32,
    storage: &'a Arc<Storage>,
    all_filter_bytes: usize,
    /// How much more of the chunks is to be checked.
    bytes_to_check: u64,
    packs: BTreeMap<u64, Arc<Pack>>,
    /// The numbers of the files that it refers to.
    pub files: BTreeSet<u64>,
    /// What is wrong with a file of the view that is being read.
    damage: Option<SegmentError>,
    /// The views that need a file which is damaged, each with what is wrong.
    pub lost: Vec<(Name, String)>,
}

fn integer<T: TryFrom<i128>>(fields: &mut Fields<'_>) -> io::Result<T> {
    fields.integer().ok_or_else(|| damaged("a frame is cut short"))
}

impl<'a> ManifestReader<'a> {
    pub fn new(format: u32, storage: &'a Arc<Storage>) -> Self {
        Self {
            format,
            storage,
            all_filter_bytes: 0,
            bytes_to_check: CHECKED_BYTES,
            packs: BTreeMap::new(),
            files: BTreeSet::new(),
            damage: None,
            lost: Vec::new(),
        }
    }

    /// A view that is [`Self::lost`] is given as one that has failed, so that it alone starts again.
    pub fn read(&mut self, input: &mut impl Read) -> io::Result<Checkpoint> {
        let own = read_frame(input)?;
        let mut engine: EngineState = serde_json::from_slice(&read_frame(input)?)?;
        if !engine.failed.is_empty() {
            self.bytes_to_check = u64::MAX;
        }
        if self.format > 1 {
            self.all_filter_bytes = serde_json::from_slice(&read_frame(input)?)?;
        }
        for mut view in std::mem::take(&mut engine.views) {
            for _ in &view.layouts {
                view.sections.push(self.read_section(input)?);
            }
            match self.damage.take() {
                None => engine.views.push(view),
                Some(damage) => self.lost.push((view.name, damage.to_string())),
            }
        }
        engine.failed.extend(self.lost.iter().cloned());
        let attachments = if self.format > 1 { self.read_attachments(input)? } else { BTreeMap::new() };
        Ok(Checkpoint { engine, own, attachments, lost: self.lost.iter().map(|(name, _)| name.clone()).collect() })
    }

    fn read_attachments(&mut self, input: &mut impl Read) -> io::Result<BTreeMap<String, Attachment>> {
        let mut attachments = BTreeMap::new();
        loop {
            let frame = read_frame(input)?;
            let mut fields = Fields(&frame);
            let Some(name) = fields.bytes() else { return Ok(attachments) };
            let name = String::from_utf8_lossy(name).into_owned();
            match self.chunk(&mut fields)? {
                Some(chunk) => _ = attachments.insert(name, Attachment { chunk, lasts: true }),
                None => self.lost.extend(self.damage.take().map(|why| (Name::new("public", name), why.to_string()))),
            }
        }
    }

    fn read_section(&mut self, input: &mut impl Read) -> io::Result<Saved> {
        let mut section = Saved::default();
        loop {
            match &read_frame(input)?[..] {
                [] => return Ok(section),
                // Format 1 has only records, and no byte to say so.
                records if self.format == 1 => section.parts.push(SavedPart::Records(read_records(records)?)),
                [RECORDS, records @ ..] => section.parts.push(SavedPart::Records(read_records(records)?)),
                [KEYS, listed @ ..] => section.keys = Some(self.keys(serde_json::from_slice(listed)?)?),
                [CHUNK, chunk @ ..] => section.parts.extend(self.chunk(&mut Fields(chunk))?.map(SavedPart::Shared)),
                [RUN, run @ ..] => section.runs.push(self.run(Fields(run))?),
                _ => return Err(damaged("a frame is of an unknown kind")),
            }
        }
    }

    fn run(&mut self, mut fields: Fields<'_>) -> io::Result<Arc<Run>> {
        let weight = integer(&mut fields)?;
        let retractions = integer(&mut fields)?;
        let mut chunks = Vec::new();
        while !fields.0.is_empty() {
            chunks.extend(self.chunk(&mut fields)?);
        }
        Ok(Run::new(chunks, weight, retractions))
    }

    fn chunk(&mut self, fields: &mut Fields<'_>) -> io::Result<Option<Arc<Chunk>>> {
        let len = integer(fields)?;
        let newest = integer(fields)?;
        let file = integer(fields)?;
        if file == NO_FILE {
            let records = fields.bytes().ok_or_else(|| damaged("a frame is cut short"))?;
            return Ok(Some(Chunk::in_memory(read_records(records)?, newest, None)));
        }
        let place = PackPlace { file, offset: integer(fields)?, length: integer(fields)?, checksum: integer(fields)? };
        let bytes = integer(fields)?;
        let opened = self.packed(place).and_then(|packed| {
            if !self.storage.caches_chunk_of(bytes) {
                if let Some(left) = self.bytes_to_check.checked_sub(place.length) {
                    self.bytes_to_check = left;
                    packed.read()?;
                }
                return Ok(Chunk::in_file(packed, len, bytes, newest));
            }
            let chunk = Chunk::in_memory(unpack_rows(&packed)?, newest, None);
            chunk.move_to(packed, true);
            Ok(chunk)
        });
        self.unless_damaged(file, opened)
    }

    fn keys(&mut self, listed: ListedKeys) -> io::Result<SavedKeys> {
        let mut runs = Vec::new();
        for (place, summary) in listed.segments {
            let (SegmentPlace::File(file) | SegmentPlace::Packed(PackPlace { file, .. })) = place;
            let opened = self.segment(place, summary);
            runs.extend(self.unless_damaged(file, opened)?.map(|segment| KeyRun::Sorted(Arc::new(segment))));
        }
        Ok(SavedKeys { hasher: listed.seed, outdated: listed.outdated, runs })
    }

    fn segment(&mut self, place: SegmentPlace, summary: SegmentSummary) -> io::Result<Segment> {
        let (bytes, packed) = match place {
            SegmentPlace::File(file) => (SegmentBytes::File(self.storage.open_file(file)?), None),
            SegmentPlace::Packed(place) => {
                let packed = self.packed(place)?;
                (SegmentBytes::Memory(packed.read()?), Some(packed))
            }
        };
        let segment = Segment::open(summary, bytes, self.storage, self.all_filter_bytes)?;
        *segment.packed.lock() = packed;
        Ok(segment)
    }

    fn packed(&mut self, place: PackPlace) -> io::Result<Packed> {
        if !self.packs.contains_key(&place.file) {
            self.packs.insert(place.file, Pack::open(self.storage, place.file)?);
        }
        let pack = self.packs[&place.file].clone();
        if pack.length() < place.offset + place.length {
            return Err(damaged("it is not as long as it was written"));
        }
        Ok(Packed { pack, place })
    }

    /// Notes that a file is needed, and any damage to it. Only another error stops the reading.
    fn unless_damaged<T>(&mut self, file: u64, opened: io::Result<T>) -> io::Result<Option<T>> {
        self.files.insert(file);
        match opened {
            Err(source) if is_damage(&source) => {
                self.damage = Some(SegmentError::Unreadable { path: self.storage.path_of(file), source });
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

/// Whether an error says that a file is damaged, cut short or missing, and not that it cannot be read just now.
pub fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    matches!(error.kind(), InvalidData | UnexpectedEof | NotFound)
}
