//! The state folder, and the files in it. `docs/state-format.md` has the layout.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stipule_decode::record::{Fields, put_bytes, put_integer};

use super::engine::EngineState;
use crate::data::row::EncodedRows;
use crate::state::saved::{Saved, SavedRows};

const MAGIC: &[u8; 8] = b"STIPULE\n";
const FORMAT: u32 = 1;
const PREFIX: &str = "checkpoint-";
/// The newest checkpoint, and one to fall back to.
const KEPT: usize = 2;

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

/// The engine's state, and whatever its user stores with it.
#[derive(Debug, Default)]
pub struct Checkpoint {
    pub engine: EngineState,
    pub own: Vec<u8>,
}

/// A folder of checkpoints, locked for as long as this lives.
pub struct StateFolder {
    path: PathBuf,
    _lock: File,
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> CheckpointError {
    let path = path.to_owned();
    move |source| CheckpointError::Io { path, source }
}

/// State can hold sensitive values, so it is its owner's alone.
fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(path)
}

impl StateFolder {
    pub fn path(&self) -> &Path {
        &self.path
    }
    pub fn open(path: &Path) -> Result<Self, CheckpointError> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(path).map_err(at(path))?;
        let lock = create_private(&path.join("lock")).map_err(at(path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(fs::TryLockError::WouldBlock) => Err(CheckpointError::Locked(path.to_owned())),
            Err(fs::TryLockError::Error(error)) => Err(at(path)(error)),
        }
    }

    /// The checkpoints by their numbers, newest first.
    fn files(&self) -> Result<Vec<(u64, PathBuf)>, CheckpointError> {
        let numbered =
            |entry: fs::DirEntry| Some((entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse().ok()?, entry.path()));
        let mut files: Vec<_> =
            fs::read_dir(&self.path).map_err(at(&self.path))?.flatten().filter_map(numbered).collect();
        files.sort_by(|a, b| b.cmp(a));
        Ok(files)
    }

    /// The newest checkpoint that is whole. Newer ones that are damaged are logged as errors and set aside.
    pub fn read(&self) -> Result<Option<Checkpoint>, CheckpointError> {
        let mut damaged = Vec::<PathBuf>::new();
        for (_, path) in self.files()? {
            match read_file(&mut BufReader::new(File::open(&path).map_err(at(&path))?)) {
                Ok(Ok(checkpoint)) => {
                    for path in &damaged {
                        fs::rename(path, path.with_extension("damaged")).map_err(at(path))?;
                    }
                    return Ok(Some(checkpoint));
                }
                Ok(Err(found)) => return Err(CheckpointError::Newer { path, found }),
                Err(error) if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) => {
                    tracing::error!(
                        "the checkpoint {} is damaged ({error}); falling back to the one before",
                        path.display()
                    );
                    damaged.push(path);
                }
                Err(error) => return Err(at(&path)(error)),
            }
        }
        if damaged.is_empty() { Ok(None) } else { Err(CheckpointError::AllDamaged(self.path.clone())) }
    }

    /// Adds a checkpoint, whole or not at all, and removes the oldest.
    pub fn write(&self, checkpoint: &Checkpoint) -> Result<(), CheckpointError> {
        let files = self.files()?;
        let partial = self.path.join("partial");
        let written = create_private(&partial).and_then(|file| {
            let mut out = BufWriter::with_capacity(1 << 20, file);
            write_file(checkpoint, &mut out)?;
            out.into_inner()?.sync_all()?;
            fs::rename(
                &partial,
                self.path.join(format!("{PREFIX}{:012}", files.first().map_or(1, |(newest, _)| newest + 1))),
            )?;
            if cfg!(unix) { File::open(&self.path)?.sync_all() } else { Ok(()) }
        });
        if let Err(error) = written {
            // On a full disk, the part that was written would only keep it full. The first error is the one to report.
            let _ = fs::remove_file(&partial);
            return Err(at(&self.path)(error));
        }
        for (_, path) in files.iter().skip(KEPT - 1) {
            fs::remove_file(path).map_err(at(path))?;
        }
        Ok(())
    }
}

fn checksum(length: [u8; 8], bytes: &[u8]) -> [u8; 4] {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&length);
    checksum.update(bytes);
    checksum.finalize().to_le_bytes()
}

fn write_frame(bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
    let length = (bytes.len() as u64).to_le_bytes();
    out.write_all(&length)?;
    out.write_all(&checksum(length, bytes))?;
    out.write_all(bytes)
}

fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn read_frame(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    let mut expected = [0; 4];
    let mut bytes = Vec::new();
    input.read_exact(&mut length)?;
    input.read_exact(&mut expected)?;
    input.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    if checksum(length, &bytes) == expected { Ok(bytes) } else { Err(damaged("a checksum is wrong")) }
}

pub(crate) fn write_file(checkpoint: &Checkpoint, out: &mut impl Write) -> io::Result<()> {
    out.write_all(MAGIC)?;
    write_frame(&FORMAT.to_le_bytes(), out)?;
    write_frame(&checkpoint.own, out)?;
    write_frame(&serde_json::to_vec(&checkpoint.engine)?, out)?;
    let mut frame = Vec::new();
    for section in checkpoint.engine.views.iter().flat_map(|view| &view.sections) {
        for rows in section.chunks().filter(|rows| !rows.is_empty()) {
            frame.clear();
            for (record, weight) in rows.iter() {
                put_integer(weight, &mut frame);
                put_bytes(record, &mut frame);
            }
            write_frame(&frame, out)?;
        }
        write_frame(&[], out)?;
    }
    Ok(())
}

/// The checkpoint, or the format of one that is too new.
pub(crate) fn read_file(input: &mut impl Read) -> io::Result<Result<Checkpoint, u32>> {
    let mut magic = [0; MAGIC.len()];
    input.read_exact(&mut magic)?;
    let format =
        read_frame(input)?.try_into().ok().filter(|_| magic == *MAGIC).ok_or_else(|| damaged("it is no checkpoint"))?;
    if u32::from_le_bytes(format) > FORMAT {
        return Ok(Err(u32::from_le_bytes(format)));
    }
    let own = read_frame(input)?;
    let mut engine: EngineState = serde_json::from_slice(&read_frame(input)?)?;
    for view in &mut engine.views {
        view.sections = view.layouts.iter().map(|_| read_section(input)).collect::<io::Result<_>>()?;
    }
    Ok(Ok(Checkpoint { engine, own }))
}

fn read_section(input: &mut impl Read) -> io::Result<Saved> {
    let mut section = Saved::default();
    loop {
        let frame = read_frame(input)?;
        let mut rows = EncodedRows::default();
        let mut fields = Fields(&frame);
        while !fields.0.is_empty() {
            let (weight, record) =
                fields.integer().zip(fields.bytes()).ok_or_else(|| damaged("a record is cut short"))?;
            rows.push(record, weight);
        }
        if rows.is_empty() {
            return Ok(section);
        }
        rows.shrink();
        section.share(SavedRows::Encoded(Arc::new(rows)));
    }
}
