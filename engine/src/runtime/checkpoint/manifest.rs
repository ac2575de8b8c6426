//! The file of one checkpoint. It holds the state that changes all the time, and says where the rest is.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frame::{put_records, read_frame, read_records, write_frame};
use super::packs::{PackPlace, PackWriter, Packs, Piece};
use super::{Checkpoint, FORMAT};
use crate::graph::catalog::Name;
use crate::runtime::engine::EngineState;
use crate::state::keys::{KeyHasher, KeyRun, SavedKeys, Segment, SegmentBytes, SegmentError, SegmentSummary, damaged};
use crate::state::saved::{Saved, SavedRows};
use crate::state::storage::Storage;

const MAGIC: &[u8; 8] = b"STIPULE\n";
/// The first byte of a section's frame says whether records follow, or a [`Reference`] as JSON.
const RECORDS: u8 = 0;
const REFERENCE: u8 = 1;
/// A smaller chunk of rows is hardly longer than a reference to it.
const LEAST_PACKED_BYTES: usize = 1_024;

/// A part of a section that is in another file. The names are a stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reference {
    Records(PackPlace),
    Keys { seed: KeyHasher, segments: Vec<(SegmentPlace, SegmentSummary)> },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SegmentPlace {
    File(u64),
    Packed(PackPlace),
}

/// All segments of a checkpoint. Those that are still memtables are written now.
pub fn segments(checkpoint: &Checkpoint) -> io::Result<Vec<Arc<Segment>>> {
    let sections = checkpoint.engine.views.iter().flat_map(|view| &view.sections);
    sections.flat_map(|section| &section.keys).flat_map(|keys| &keys.runs).map(segment_of).collect()
}

fn segment_of(run: &KeyRun) -> io::Result<Arc<Segment>> {
    run.segment().map_err(|(SegmentError::Unwritable(source) | SegmentError::Unreadable { source, .. })| source)
}

/// Writes the manifest, and whatever it refers to that has not been written. Gives the numbers of those files.
pub fn write(
    checkpoint: &Checkpoint,
    segments: &[Arc<Segment>],
    packs: &mut PackWriter<'_>,
    out: &mut impl Write,
) -> io::Result<BTreeSet<u64>> {
    let all_filter_bytes: usize = segments.iter().map(|segment| segment.summary.filter_bytes).sum();
    out.write_all(MAGIC)?;
    write_frame(&FORMAT.to_le_bytes(), out)?;
    write_frame(&checkpoint.own, out)?;
    write_frame(&serde_json::to_vec(&checkpoint.engine)?, out)?;
    write_frame(&serde_json::to_vec(&all_filter_bytes)?, out)?;
    let mut files = BTreeSet::new();
    for section in checkpoint.engine.views.iter().flat_map(|view| &view.sections) {
        for rows in section.parts.iter().filter(|rows| rows.len() > 0) {
            write_frame(&frame_of_rows(rows, packs, &mut files)?, out)?;
        }
        if let Some(keys) = section.keys.as_ref().filter(|keys| !keys.runs.is_empty()) {
            write_frame(&frame_of_keys(keys, packs, &mut files)?, out)?;
        }
        write_frame(&[], out)?;
    }
    Ok(files)
}

fn frame_of(reference: &Reference) -> io::Result<Vec<u8>> {
    let mut frame = vec![REFERENCE];
    serde_json::to_writer(&mut frame, reference)?;
    Ok(frame)
}

fn frame_of_rows(rows: &SavedRows, packs: &mut PackWriter<'_>, files: &mut BTreeSet<u64>) -> io::Result<Vec<u8>> {
    let (piece, is_large): (Piece, _) = match rows {
        SavedRows::Encoded(rows) => (rows.clone(), rows.bytes() >= LEAST_PACKED_BYTES),
        SavedRows::Columns(change) => (change.clone(), true),
    };
    let records = |mut out: Vec<u8>| {
        put_records(&rows.encoded(), &mut out);
        out
    };
    // Rows that only the checkpoint and `piece` hold were made for it, and the next one will not have them.
    let is_shared = Arc::strong_count(&piece) > 2;
    if !(is_large && is_shared || packs.earlier.holds(&piece)) {
        return Ok(records(vec![RECORDS]));
    }
    let place = packs.place(&piece, || records(Vec::new()))?;
    files.insert(place.file);
    frame_of(&Reference::Records(place))
}

fn frame_of_keys(keys: &SavedKeys, packs: &mut PackWriter<'_>, files: &mut BTreeSet<u64>) -> io::Result<Vec<u8>> {
    let mut segments = Vec::new();
    for run in &keys.runs {
        let segment = segment_of(run)?;
        let place = match &segment.bytes {
            SegmentBytes::File(file) => {
                files.insert(file.number());
                SegmentPlace::File(file.number())
            }
            SegmentBytes::Memory(bytes) => {
                let place = packs.place(&(segment.clone() as Piece), || bytes.clone())?;
                files.insert(place.file);
                SegmentPlace::Packed(place)
            }
        };
        segments.push((place, segment.summary));
    }
    frame_of(&Reference::Keys { seed: keys.hasher, segments })
}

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
    pub packs: Packs,
    /// The numbers of the files that it refers to.
    pub files: BTreeSet<u64>,
    /// The views that need a file which is damaged, each with what is wrong.
    pub lost: Vec<(Name, String)>,
}

impl<'a> ManifestReader<'a> {
    pub fn new(format: u32, storage: &'a Arc<Storage>) -> Self {
        Self { format, storage, all_filter_bytes: 0, packs: Packs::default(), files: BTreeSet::new(), lost: Vec::new() }
    }

    /// A view that is [`Self::lost`] is given as one that has failed, so that it alone starts again.
    pub fn read(&mut self, input: &mut impl Read) -> io::Result<Checkpoint> {
        let own = read_frame(input)?;
        let mut engine: EngineState = serde_json::from_slice(&read_frame(input)?)?;
        if self.format > 1 {
            self.all_filter_bytes = serde_json::from_slice(&read_frame(input)?)?;
        }
        for mut view in std::mem::take(&mut engine.views) {
            let mut damage = None;
            for _ in &view.layouts {
                view.sections.push(self.read_section(input, &mut damage)?);
            }
            match damage {
                None => engine.views.push(view),
                Some(damage) => self.lost.push((view.name, damage.to_string())),
            }
        }
        engine.failed.extend(self.lost.iter().cloned());
        Ok(Checkpoint { engine, own })
    }

    fn read_section(&mut self, input: &mut impl Read, damage: &mut Option<SegmentError>) -> io::Result<Saved> {
        let mut section = Saved::default();
        loop {
            let frame = read_frame(input)?;
            let records = match &frame[..] {
                [] => return Ok(section),
                // Format 1 has only records, and no byte to say so.
                records if self.format == 1 => records,
                [RECORDS, records @ ..] => records,
                [_, reference @ ..] => {
                    match self.follow(serde_json::from_slice(reference)?, &mut section) {
                        Err(SegmentError::Unreadable { source, .. }) if !is_damage(&source) => return Err(source),
                        Err(error) => *damage = Some(error),
                        Ok(()) => {}
                    }
                    continue;
                }
            };
            section.share(SavedRows::Encoded(Arc::new(read_records(records)?)));
        }
    }

    fn follow(&mut self, reference: Reference, section: &mut Saved) -> Result<(), SegmentError> {
        match reference {
            Reference::Records(place) => {
                let rows = self.packs.read(place, self.storage).and_then(|bytes| read_records(&bytes));
                let rows = Arc::new(self.note_file(place.file, rows)?);
                self.packs.note(&(rows.clone() as Piece), place);
                section.share(SavedRows::Encoded(rows));
            }
            Reference::Keys { seed, segments } => {
                let runs = segments.into_iter().map(|(place, summary)| self.open(place, summary));
                section.keys = Some(SavedKeys { hasher: seed, runs: runs.collect::<Result<_, _>>()? });
            }
        }
        Ok(())
    }

    fn open(&mut self, place: SegmentPlace, summary: SegmentSummary) -> Result<KeyRun, SegmentError> {
        let (file, bytes) = match place {
            SegmentPlace::File(file) => (file, self.storage.open_file(file).map(SegmentBytes::File)),
            SegmentPlace::Packed(place) => (place.file, self.packs.read(place, self.storage).map(SegmentBytes::Memory)),
        };
        let segment = bytes.and_then(|bytes| Segment::open(summary, bytes, self.storage, self.all_filter_bytes));
        let segment = Arc::new(self.note_file(file, segment)?);
        if let SegmentPlace::Packed(place) = place {
            self.packs.note(&(segment.clone() as Piece), place);
        }
        Ok(KeyRun::Sorted(segment))
    }

    /// Notes that a file is needed, and names it in an error.
    fn note_file<T>(&mut self, file: u64, read: io::Result<T>) -> Result<T, SegmentError> {
        self.files.insert(file);
        read.map_err(|source| SegmentError::Unreadable { path: self.storage.path_of(file), source })
    }
}

/// Whether an error says that a file is damaged, cut short or missing, and not that it cannot be read just now.
pub fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    matches!(error.kind(), InvalidData | UnexpectedEof | NotFound)
}
