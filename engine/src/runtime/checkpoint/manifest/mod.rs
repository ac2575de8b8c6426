//! The file of one checkpoint. It holds the state that changes all the time, and says where the rest is.

mod read;
mod write;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::graph::catalog::Name;
use crate::runtime::engine::EngineState;
use crate::state::attachment::Attachment;
use crate::state::keys::{KeyHasher, SegmentSummary};
use crate::state::pack::PackPlace;
pub use read::{ManifestReader, is_damage, read_format};
pub use write::write;

pub const FORMAT: u32 = 2;
const MAGIC: &[u8; 8] = b"STIPULE\n";

/// The first byte of a section's frame says what follows.
const RECORDS: u8 = 0;
const KEYS: u8 = 1;
const CHUNK: u8 = 2;
const RUN: u8 = 3;

/// In place of the number of a pack, it says that the records of a chunk follow.
const NO_FILE: u64 = 0;

/// The engine's state, and whatever its user stores with it.
#[derive(Default)]
pub struct Checkpoint {
    pub engine: EngineState,
    pub own: Vec<u8>,
    /// By their names. Of one that has been read, those whose file is damaged are missing.
    pub attachments: BTreeMap<String, Attachment>,
    /// Of one that has been read: the views that it lacks, because a file is damaged.
    pub lost: Vec<Name>,
}

/// The names of the fields are a stored format.
#[derive(Serialize, Deserialize)]
struct ListedKeys {
    seed: KeyHasher,
    outdated: u64,
    segments: Vec<(SegmentPlace, SegmentSummary)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SegmentPlace {
    File(u64),
    Packed(PackPlace),
}
