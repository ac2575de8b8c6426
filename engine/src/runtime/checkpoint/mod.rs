//! The state folder. `docs/state-format.md` has the layout.
//!
//! A checkpoint is a manifest, and the files that it lists. Those are complete and synced before the manifest gets its
//! name, and are deleted only when no manifest lists them. So a crash at any point leaves the last checkpoint whole.

mod frame;
mod manifest;
mod packing;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::state::error::damaged;
use crate::state::storage::{Storage, create_private, create_private_folder, numbered_files};
pub use manifest::Checkpoint;
use manifest::{FORMAT, ManifestReader, is_damage};
const PREFIX: &str = "checkpoint-";
const SEGMENTS: &str = "segments";

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error("the state folder {0} is in use by another process; stop that one, or give this one its own --state")]
    Locked(PathBuf),
    #[error("{path} has state format {found}, and this release reads up to {FORMAT}; it was left as it is")]
    Newer { path: PathBuf, found: u32 },
    #[error("every checkpoint in {0} is damaged; move the folder away to start with no state")]
    AllDamaged(PathBuf),
    #[error("{path}: {source}")]
    Io { path: PathBuf, source: io::Error },
}

/// How much room the state has.
#[derive(Clone, Copy, Debug, Default)]
pub struct DiskSpace {
    pub state_bytes: u64,
    pub free_bytes: u64,
}

/// A folder of checkpoints, locked for as long as this lives. It keeps the newest, and one to fall back to.
pub struct StateFolder {
    path: PathBuf,
    storage: Arc<Storage>,
    /// The files of the checkpoint that was last read or written.
    last: Mutex<BTreeSet<u64>>,
    _lock: File,
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> CheckpointError {
    let path = path.to_owned();
    move |source| CheckpointError::Io { path, source }
}

impl StateFolder {
    pub fn open(path: &Path, memory_budget_bytes: usize) -> Result<Self, CheckpointError> {
        create_private_folder(path).map_err(at(path))?;
        let lock = create_private(&path.join("lock")).map_err(at(path))?;
        lock.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => CheckpointError::Locked(path.to_owned()),
            fs::TryLockError::Error(error) => at(path)(error),
        })?;
        let storage = Storage::in_folder(path.join(SEGMENTS), memory_budget_bytes).map_err(at(path))?;
        Ok(Self { path: path.to_owned(), storage, last: Mutex::default(), _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The engines whose state is written here must use it.
    pub fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    pub fn disk_space(&self) -> io::Result<DiskSpace> {
        let files =
            numbered_files(&self.path, PREFIX)?.into_iter().chain(numbered_files(&self.path.join(SEGMENTS), "")?);
        // A file may be deleted meanwhile.
        let state_bytes = files.filter_map(|(_, path)| path.metadata().ok()).map(|file| file.len()).sum();
        let disk = rustix::fs::statvfs(&self.path)?;
        Ok(DiskSpace { state_bytes, free_bytes: disk.f_bavail.saturating_mul(disk.f_frsize) })
    }

    /// The newest checkpoint that is whole. Newer ones that are damaged are logged as errors and set aside. If none is
    /// whole, it is the newest whose manifest is, without the views that need a damaged file.
    pub fn read(&self) -> Result<Option<Checkpoint>, CheckpointError> {
        let manifests = numbered_files(&self.path, PREFIX).map_err(at(&self.path))?;
        for accepts_losses in [false, true] {
            for (place, (_, path)) in manifests.iter().enumerate().rev() {
                match self.read_one(path, accepts_losses) {
                    Ok(checkpoint) => {
                        for (_, path) in &manifests[place + 1..] {
                            fs::rename(path, path.with_extension("damaged")).map_err(at(path))?;
                        }
                        return Ok(Some(checkpoint));
                    }
                    Err(CheckpointError::Io { source, .. }) if is_damage(&source) => {
                        if !accepts_losses {
                            tracing::error!(
                                "the checkpoint {}, or a file that it needs, is damaged: {source}",
                                path.display()
                            );
                        }
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        if manifests.is_empty() { Ok(None) } else { Err(CheckpointError::AllDamaged(self.path.clone())) }
    }

    fn read_one(&self, path: &Path, accepts_losses: bool) -> Result<Checkpoint, CheckpointError> {
        let mut input = BufReader::new(File::open(path).map_err(at(path))?);
        let format = manifest::read_format(&mut input).map_err(at(path))?;
        if format > FORMAT {
            return Err(CheckpointError::Newer { path: path.to_owned(), found: format });
        }
        let mut reader = ManifestReader::new(format, &self.storage);
        let checkpoint = reader.read(&mut input).map_err(at(path))?;
        for (view, why) in &reader.lost {
            if !accepts_losses {
                return Err(at(path)(damaged(&format!("for the view {view}, {why}"))));
            }
            tracing::error!("the view {view} has lost its state: {why}; all other state is kept");
        }
        if format < FORMAT {
            tracing::warn!(
                "state of format {format} is being upgraded to format {FORMAT}, which earlier releases refuse"
            );
        }
        *self.last.lock() = reader.files;
        Ok(checkpoint)
    }

    /// Adds a checkpoint, whole or not at all, and deletes what only older ones than the last needed. Call
    /// [`Self::read`] first.
    pub fn write(&self, checkpoint: &Checkpoint) -> Result<(), CheckpointError> {
        self.write_and_delete(checkpoint).map_err(at(&self.path))
    }

    fn write_and_delete(&self, checkpoint: &Checkpoint) -> io::Result<()> {
        let mut last = self.last.lock();
        let earlier = numbered_files(&self.path, PREFIX)?;
        let number = earlier.last().map_or(1, |(newest, _)| newest + 1);
        let partial = self.path.join("partial");
        let delete_older = |listed: &BTreeSet<u64>| {
            for (_, path) in earlier.iter().rev().skip(1) {
                fs::remove_file(path)?;
            }
            self.storage.delete_others(listed)
        };
        match self.commit(checkpoint, &last, &partial, &self.path.join(format!("{PREFIX}{number:012}"))) {
            Ok(new) => {
                let listed = &new | &*last;
                *last = new;
                File::open(&self.path)?.sync_all()?;
                delete_older(&listed)
            }
            Err(error) => {
                // Whatever else fails here, the first error is the one to report.
                _ = fs::remove_file(&partial);
                if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) {
                    // The room that the next one needs is worth more than one to fall back to.
                    _ = delete_older(&last);
                }
                Err(error)
            }
        }
    }

    /// Writes the manifest as `partial`, and gives it its name once all that it refers to is on disk.
    fn commit(
        &self,
        checkpoint: &Checkpoint,
        last: &BTreeSet<u64>,
        partial: &Path,
        name: &Path,
    ) -> io::Result<BTreeSet<u64>> {
        let mut out = BufWriter::with_capacity(1 << 20, create_private(partial)?);
        let listed = manifest::write(checkpoint, &self.storage, &mut out)?;
        out.into_inner()?.sync_all()?;
        let files: BTreeSet<_> = listed.all().map(|file| file.number()).collect();
        if !files.is_subset(last) {
            File::open(self.path.join(SEGMENTS))?.sync_all()?;
        }
        fs::rename(partial, name)?;
        for file in listed.all() {
            file.keep();
        }
        Ok(files)
    }
}
