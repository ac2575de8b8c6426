//! Where large state goes when it leaves memory, and the budget for what stays.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::error::SegmentError;

/// A smaller chunk of rows stays in memory when it has been written.
const CACHED_CHUNK_BYTES: usize = 4 << 10;
/// Rows that wait for a checkpoint to write them. More go to disk at once.
const MOST_UNWRITTEN_BYTES: usize = 64 << 20;

enum Destination {
    Nowhere,
    /// Files without a name, which the system removes however the process ends.
    Temporary,
    Folder(PathBuf),
}

/// One is shared by all the engines that follow each other in a process.
pub struct Storage {
    destination: Destination,
    budget_bytes: usize,
    used_bytes: AtomicUsize,
    /// What the filters of all segments would take if none were shrunk.
    pub(crate) full_filter_bytes: AtomicUsize,
    unwritten_row_bytes: AtomicUsize,
    row_merges: AtomicUsize,
    next_number: AtomicU64,
    /// A failure to write has been logged, and no file has been finished since.
    is_failing: AtomicBool,
    has_met_damage: AtomicBool,
    /// The numbers of the files that the process holds.
    in_use: Mutex<BTreeSet<u64>>,
}

impl Storage {
    fn new(destination: Destination, budget_bytes: usize, next_number: u64) -> Arc<Self> {
        Arc::new(Self {
            destination,
            budget_bytes,
            used_bytes: AtomicUsize::new(0),
            full_filter_bytes: AtomicUsize::new(0),
            unwritten_row_bytes: AtomicUsize::new(0),
            row_merges: AtomicUsize::new(0),
            next_number: AtomicU64::new(next_number),
            is_failing: AtomicBool::new(false),
            has_met_damage: AtomicBool::new(false),
            in_use: Mutex::default(),
        })
    }

    /// All state stays in memory, and no file or thread is used.
    pub fn in_memory() -> Arc<Self> {
        static NOWHERE: LazyLock<Arc<Storage>> = LazyLock::new(|| Storage::new(Destination::Nowhere, usize::MAX, 0));
        NOWHERE.clone()
    }

    /// For state that ends with the process.
    pub fn temporary(budget_bytes: usize) -> Arc<Self> {
        Self::new(Destination::Temporary, budget_bytes, 0)
    }

    pub(crate) fn in_folder(folder: PathBuf, budget_bytes: usize) -> io::Result<Arc<Self>> {
        let highest = numbered_files(&folder, "")?.last().map_or(0, |(number, _)| *number);
        Ok(Self::new(Destination::Folder(folder), budget_bytes, highest + 1))
    }

    pub(crate) fn has_disk(&self) -> bool {
        !matches!(self.destination, Destination::Nowhere)
    }

    pub(crate) fn has_checkpoints(&self) -> bool {
        matches!(self.destination, Destination::Folder(_))
    }

    /// A size below which something stays in memory, made smaller to fit a small budget.
    pub(crate) fn scaled(&self, bytes: usize) -> usize {
        bytes.min(self.budget_bytes / 16)
    }

    pub(crate) fn caches_chunk_of(&self, bytes: usize) -> bool {
        bytes < self.scaled(CACHED_CHUNK_BYTES)
    }

    pub(crate) fn has_room_for_rows(&self, bytes: usize) -> bool {
        !self.has_disk()
            || self.unwritten_row_bytes.load(Ordering::Relaxed) + bytes <= self.scaled(MOST_UNWRITTEN_BYTES)
    }

    /// Counts a chunk that is to leave memory.
    pub(crate) fn charge_rows(self: &Arc<Self>, bytes: usize) -> Option<RowCharge> {
        if self.caches_chunk_of(bytes) {
            return None;
        }
        self.unwritten_row_bytes.fetch_add(bytes, Ordering::Relaxed);
        Some(RowCharge { storage: self.clone(), bytes })
    }

    /// Starts a thread that merges rows, unless there is one for each core. Says whether it did.
    pub(crate) fn spawn_merge(self: &Arc<Self>, work: impl FnOnce() + Send + 'static) -> bool {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2)));
        let slot = MergeSlot(self.clone());
        if self.row_merges.fetch_add(1, Ordering::Relaxed) >= *CORES {
            return false;
        }
        let run = move || {
            yield_to_readers();
            work();
            drop(slot);
        };
        std::thread::Builder::new().name("merge".into()).spawn(run).is_ok()
    }

    pub fn budget_bytes(&self) -> usize {
        self.budget_bytes
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn spare_bytes(&self) -> usize {
        self.budget_bytes.saturating_sub(self.used_bytes())
    }

    /// Filters have half of the budget. If together they would take more, each shrinks by the same factor.
    pub(crate) fn filter_allowance(&self, own_bytes: usize, all_bytes: usize) -> usize {
        let share = own_bytes as u128 * (self.budget_bytes / 2) as u128 / all_bytes.max(1) as u128;
        share.min(own_bytes as u128) as usize
    }

    pub(crate) fn charge(self: &Arc<Self>, bytes: usize) -> MemoryCharge {
        let mut charge = MemoryCharge { storage: self.clone(), bytes: 0 };
        charge.set(bytes);
        charge
    }

    /// Where a file is, as far as people can be told.
    pub(crate) fn path_of(&self, number: u64) -> PathBuf {
        match &self.destination {
            Destination::Folder(folder) => folder.join(format!("{number:012}")),
            Destination::Temporary | Destination::Nowhere => std::env::temp_dir(),
        }
    }

    /// Logs only the first of the failures in a row.
    pub(crate) fn report_unwritable(&self, error: &io::Error) {
        if self.is_failing.swap(true, Ordering::Relaxed) {
            return;
        }
        let folder = match &self.destination {
            Destination::Folder(folder) => folder.display().to_string(),
            Destination::Temporary | Destination::Nowhere => format!("{} ($TMPDIR)", std::env::temp_dir().display()),
        };
        tracing::error!("cannot write state to {folder}, so it stays in memory: {error}");
    }

    /// Logs only the first, since a damaged file is met again and again.
    pub(crate) fn report_damage(&self, error: &SegmentError) {
        if !self.has_met_damage.swap(true, Ordering::Relaxed) {
            tracing::error!("a view has lost rows: {error}");
        }
    }

    pub(crate) fn create_file(self: &Arc<Self>) -> io::Result<SegmentFile> {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        // The file is in use before it exists, so that it is never taken for one that is left over.
        let claim = self.claim(number, false);
        let file = match &self.destination {
            Destination::Folder(folder) => {
                create_private_folder(folder)?;
                create_private(&self.path_of(number))?
            }
            Destination::Temporary | Destination::Nowhere => tempfile::tempfile()?,
        };
        Ok(SegmentFile { file, claim })
    }

    /// Opens a file that a checkpoint lists.
    pub(crate) fn open_file(self: &Arc<Self>, number: u64) -> io::Result<SegmentFile> {
        Ok(SegmentFile { file: File::open(self.path_of(number))?, claim: self.claim(number, true) })
    }

    fn claim(self: &Arc<Self>, number: u64, is_listed: bool) -> FileClaim {
        self.in_use.lock().insert(number);
        FileClaim { storage: self.clone(), number, is_listed: AtomicBool::new(is_listed) }
    }

    /// Deletes the files that are neither `listed` by a checkpoint nor in use.
    pub(crate) fn delete_others(&self, listed: &BTreeSet<u64>) -> io::Result<()> {
        let Destination::Folder(folder) = &self.destination else { return Ok(()) };
        for (number, path) in numbered_files(folder, "")? {
            if listed.contains(&number) || self.in_use.lock().contains(&number) {
                continue;
            }
            match fs::remove_file(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Gives the calling thread a smaller share of a busy processor. Only on Linux does a thread have a priority of its own.
pub(crate) fn yield_to_readers() {
    // SAFETY: it takes no pointer, and the priority stays as it was if it fails.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::nice(5);
    }
}

struct MergeSlot(Arc<Storage>);

impl Drop for MergeSlot {
    fn drop(&mut self) {
        self.0.row_merges.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Rows that count as unwritten for as long as this lives.
pub(crate) struct RowCharge {
    storage: Arc<Storage>,
    bytes: usize,
}

impl Drop for RowCharge {
    fn drop(&mut self) {
        self.storage.unwritten_row_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// Memory that counts against the budget for as long as this lives.
pub(crate) struct MemoryCharge {
    storage: Arc<Storage>,
    bytes: usize,
}

impl MemoryCharge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set(&mut self, bytes: usize) {
        self.storage.used_bytes.fetch_add(bytes.wrapping_sub(self.bytes), Ordering::Relaxed);
        self.bytes = bytes;
    }
}

impl Drop for MemoryCharge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// A file that is written once, from front to back.
pub(crate) struct SegmentFile {
    pub file: File,
    claim: FileClaim,
}

struct FileClaim {
    storage: Arc<Storage>,
    number: u64,
    is_listed: AtomicBool,
}

impl SegmentFile {
    pub fn number(&self) -> u64 {
        self.claim.number
    }

    pub fn path(&self) -> PathBuf {
        self.claim.storage.path_of(self.claim.number)
    }

    /// Ends the writing, so that a checkpoint may list the file.
    pub fn finish(&self) -> io::Result<()> {
        if self.claim.storage.has_checkpoints() {
            self.file.sync_all()?;
        }
        self.claim.storage.is_failing.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// A checkpoint lists it, so it must stay when the process lets go of it.
    pub fn keep(&self) {
        self.claim.is_listed.store(true, Ordering::Relaxed);
    }
}

impl Drop for FileClaim {
    fn drop(&mut self) {
        if self.storage.has_checkpoints() && !*self.is_listed.get_mut() {
            // If this fails, the next checkpoint deletes it.
            _ = fs::remove_file(self.storage.path_of(self.number));
        }
        self.storage.in_use.lock().remove(&self.number);
    }
}

/// State can hold sensitive values, so it is its owner's alone.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(true).mode(0o600).open(path)
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The files whose names are the prefix and a number, lowest first. A folder that is not there has none.
pub(crate) fn numbered_files(folder: &Path, prefix: &str) -> io::Result<Vec<(u64, PathBuf)>> {
    let mut files = Vec::new();
    if !folder.exists() {
        return Ok(files);
    }
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str());
        if let Some(number) = name.and_then(|name| name.strip_prefix(prefix)?.parse().ok()) {
            files.push((number, path));
        }
    }
    files.sort();
    Ok(files)
}

/// Which neighbours to merge into one, given their sizes from oldest to newest: the fewest and newest that are together
/// `growth` times as large as the largest of them. So each byte is rewritten once for every such growth. Where sizes
/// are so uneven that this leaves many, three times is enough.
///
/// A size of `None` cannot be merged now, and neither can a range that `fits` refuses.
pub(crate) fn due_for_merging(
    sizes: &[Option<u64>],
    growth: u64,
    fits: impl Fn(std::ops::Range<usize>) -> bool,
) -> Option<std::ops::Range<usize>> {
    /// Nothing larger is merged again, which bounds the disk space and memory that one merge needs.
    const FINAL_BYTES: u64 = 1 << 30;
    let is_many = sizes.iter().flatten().filter(|size| **size <= FINAL_BYTES).count() as u64 > growth + 21;
    let growth = if is_many { 3 } else { growth };
    for end in (1..=sizes.len()).rev() {
        let mut sum = 0;
        let mut largest = 0;
        for start in (0..end).rev() {
            let Some(size) = sizes[start].filter(|size| *size <= FINAL_BYTES && fits(start..end)) else { break };
            sum += size.max(1);
            largest = largest.max(size.max(1));
            if sum >= (growth * largest).min(2 * FINAL_BYTES) {
                return Some(start..end);
            }
        }
    }
    None
}
