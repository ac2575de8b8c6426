//! Writes a manifest, and whatever it refers to that has not been written.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use stipule_decode::record::{put_bytes, put_integer};

use super::{CHUNK, Checkpoint, FORMAT, KEYS, ListedKeys, MAGIC, NO_FILE, RECORDS, RUN, SegmentPlace};
use crate::runtime::checkpoint::frame::write_frame;
use crate::runtime::checkpoint::packing::{Piece, pack_all};
use crate::state::chunk::{Chunk, records_of};
use crate::state::keys::{KeyRun, SavedKeys, Segment};
use crate::state::pack::{Pack, PackPlace, Packed};
use crate::state::saved::{Saved, SavedPart};
use crate::state::storage::{SegmentFile, Storage};

/// The files that a manifest refers to.
#[derive(Default)]
pub struct ListedFiles {
    segments: Vec<Arc<Segment>>,
    packs: BTreeMap<u64, Arc<Pack>>,
}

impl ListedFiles {
    pub fn all(&self) -> impl Iterator<Item = &SegmentFile> {
        self.segments.iter().filter_map(|segment| segment.file()).chain(self.packs.values().map(|pack| &pack.file))
    }

    fn note(&mut self, Packed { pack, place }: Packed) -> PackPlace {
        self.packs.insert(place.file, pack);
        place
    }

    fn write_section(&mut self, section: &Saved, out: &mut impl Write) -> io::Result<()> {
        for run in &section.runs {
            let mut frame = vec![RUN];
            put_integer(run.weight, &mut frame);
            put_integer(run.retractions as u64, &mut frame);
            for chunk in &run.chunks {
                self.put_chunk(chunk, &mut frame)?;
            }
            write_frame(&frame, out)?;
        }
        for part in &section.parts {
            let frame = match part {
                SavedPart::Records(rows) => [&[RECORDS], &records_of(rows)[..]].concat(),
                SavedPart::Shared(chunk) => {
                    let mut frame = vec![CHUNK];
                    self.put_chunk(chunk, &mut frame)?;
                    frame
                }
            };
            write_frame(&frame, out)?;
        }
        if let Some(keys) = section.keys.as_ref().filter(|keys| !keys.runs.is_empty()) {
            write_frame(&self.frame_of_keys(keys)?, out)?;
        }
        write_frame(&[], out)
    }

    fn put_chunk(&mut self, chunk: &Chunk, out: &mut Vec<u8>) -> io::Result<()> {
        put_integer(chunk.len as u64, out);
        put_integer(chunk.newest, out);
        match chunk.packed() {
            Some(packed) => {
                let PackPlace { file, offset, length, checksum } = self.note(packed);
                for number in [file, offset, length, checksum.into(), chunk.bytes as u64] {
                    put_integer(number, out);
                }
            }
            None => {
                put_integer(NO_FILE, out);
                put_bytes(&records_of(&*chunk.encoded()?), out);
            }
        }
        Ok(())
    }

    fn frame_of_keys(&mut self, keys: &SavedKeys) -> io::Result<Vec<u8>> {
        let mut segments = Vec::new();
        for run in &keys.runs {
            let segment = run.segment()?;
            let place = match (segment.file(), segment.packed.lock().clone()) {
                (Some(file), _) => SegmentPlace::File(file.number()),
                (None, Some(packed)) => SegmentPlace::Packed(self.note(packed)),
                (None, None) => return Err(io::Error::other("a segment has not been written")),
            };
            segments.push((place, segment.summary));
        }
        let mut frame = vec![KEYS];
        serde_json::to_writer(&mut frame, &ListedKeys { seed: keys.hasher, outdated: keys.outdated, segments })?;
        Ok(frame)
    }
}

/// When it returns, every file that the manifest refers to is synced.
pub fn write(checkpoint: &Checkpoint, storage: &Arc<Storage>, out: &mut impl Write) -> io::Result<ListedFiles> {
    let sections = || checkpoint.engine.views.iter().flat_map(|view| &view.sections);
    let key_runs = sections().flat_map(|section| &section.keys).flat_map(|keys| &keys.runs);
    let segments = key_runs.map(KeyRun::segment).collect::<Result<Vec<_>, _>>()?;
    let attached =
        checkpoint.attachments.values().filter(|attachment| attachment.lasts).map(|attachment| &attachment.chunk);
    let chunks = sections().flat_map(Saved::chunks).chain(attached).filter_map(|chunk| Piece::of_chunk(chunk, storage));
    let pieces: Vec<_> = segments.iter().filter_map(|segment| Piece::of_segment(segment)).chain(chunks).collect();
    pack_all(&pieces, storage)?;

    let all_filter_bytes: usize = segments.iter().map(|segment| segment.summary.filter_bytes).sum();
    out.write_all(MAGIC)?;
    write_frame(&FORMAT.to_le_bytes(), out)?;
    write_frame(&checkpoint.own, out)?;
    write_frame(&serde_json::to_vec(&checkpoint.engine)?, out)?;
    write_frame(&serde_json::to_vec(&all_filter_bytes)?, out)?;
    let mut files = ListedFiles { segments, ..ListedFiles::default() };
    for section in sections() {
        files.write_section(section, out)?;
    }
    for (name, attachment) in &checkpoint.attachments {
        let mut frame = Vec::new();
        put_bytes(name.as_bytes(), &mut frame);
        files.put_chunk(&attachment.chunk, &mut frame)?;
        write_frame(&frame, out)?;
    }
    write_frame(&[], out)?;
    for pack in files.packs.values() {
        pack.sync()?;
    }
    Ok(files)
}
