//! The files of a git revision, read through `git cat-file` without a checkout.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use stipule_rules::Files;

pub(super) struct Revision {
    tree: String,
    /// The present folder, from the top of the repository.
    prefix: PathBuf,
    /// Asking only for the type spares reading a large file to learn that it is no folder.
    types: Mutex<CatFile>,
    contents: Mutex<CatFile>,
}

/// A `git cat-file` that answers one name after another.
struct CatFile {
    child: Child,
    answers: BufReader<std::process::ChildStdout>,
}

struct Object {
    is_tree: bool,
    size: u64,
    id_bytes: usize,
}

fn git(arguments: &[&str]) -> anyhow::Result<Output> {
    Command::new("git").args(arguments).stdin(Stdio::null()).output().context("cannot run git")
}

fn line(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned()
}

impl Revision {
    pub fn open(revision: &str) -> anyhow::Result<Self> {
        let prefix = git(&["rev-parse", "--show-prefix"])?;
        ensure!(prefix.status.success(), "git says: {}", line(&prefix.stderr));
        let tree = git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{tree}}")])?;
        ensure!(
            tree.status.success(),
            "git has no revision `{revision}` here; a shallow clone, as CI makes, must fetch it first"
        );
        Ok(Self {
            tree: line(&tree.stdout),
            prefix: line(&prefix.stdout).into(),
            types: CatFile::start("--batch-check")?.into(),
            contents: CatFile::start("--batch")?.into(),
        })
    }

    /// The path from the present folder if the revision has that, else from the top of the repository if it has that.
    pub fn locate(&self, path: &Path) -> Option<PathBuf> {
        let top: PathBuf = self.prefix.components().map(|_| "..").collect();
        [path.to_owned(), top.join(path)].into_iter().find(|path| self.ask(&mut self.types.lock(), path).is_ok())
    }

    fn ask(&self, batch: &mut CatFile, path: &Path) -> io::Result<Object> {
        let full = self.identity(&self.prefix.join(path));
        let parts: Vec<_> = full.iter().map(|part| part.to_string_lossy()).collect();
        // git ends on a path that leaves the repository, and takes a line break for the end of a name.
        if full.is_absolute() || parts.iter().any(|part| part == ".." || part.contains(['\n', '\r'])) {
            return Err(io::ErrorKind::NotFound.into());
        }
        batch.ask(&format!("{}:{}", self.tree, parts.join("/")))
    }

    fn content(&self, path: &Path, max_bytes: u64) -> io::Result<(Object, Vec<u8>)> {
        let mut batch = self.contents.lock();
        let object = self.ask(&mut batch, path)?;
        let mut bytes = Vec::new();
        (&mut batch.answers).take(object.size.min(max_bytes)).read_to_end(&mut bytes)?;
        batch.skip(object.size - bytes.len() as u64)?;
        Ok((object, bytes))
    }
}

impl Files for Revision {
    fn list(&self, path: &Path) -> io::Result<Option<Vec<PathBuf>>> {
        if !self.ask(&mut self.types.lock(), path).is_ok_and(|object| object.is_tree) {
            return Ok(None);
        }
        let (tree, bytes) = self.content(path, u64::MAX)?;
        // Each entry is `MODE NAME`, a NUL, and the bytes of an id.
        let mut rest = &bytes[..];
        let mut entries = Vec::new();
        while let Some(end) = rest.iter().position(|byte| *byte == 0) {
            let entry = String::from_utf8_lossy(&rest[..end]);
            entries.extend(entry.split_once(' ').map(|(_, name)| path.join(name)));
            rest = rest.get(end + 1 + tree.id_bytes..).unwrap_or_default();
        }
        Ok(Some(entries))
    }

    fn read(&self, path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
        let (object, bytes) = self.content(path, max_bytes as u64)?;
        if object.is_tree { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(bytes) }
    }
}

impl CatFile {
    fn start(mode: &str) -> anyhow::Result<Self> {
        let mut command = Command::new("git");
        command.args(["cat-file", mode, "--follow-symlinks"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot run git")?;
        let answers = BufReader::new(child.stdout.take().context("git has no output")?);
        Ok(Self { child, answers })
    }

    fn ask(&mut self, name: &str) -> io::Result<Object> {
        writeln!(self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?, "{name}")?;
        let mut line = String::new();
        if self.answers.read_line(&mut line)? == 0 {
            return Err(io::Error::other("git ended early"));
        }
        let words: Vec<_> = line.split_whitespace().collect();
        match (&words[..], words.last().and_then(|size| size.parse().ok())) {
            ([id, kind, _], Some(size)) => Ok(Object { is_tree: *kind == "tree", size, id_bytes: id.len() / 2 }),
            // A link that leads nowhere, or out of the repository, is followed by its target.
            (_, Some(size)) => self.skip(size).and(Err(io::ErrorKind::NotFound.into())),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// Passes over the rest of an answer, and the line break after it.
    fn skip(&mut self, bytes: u64) -> io::Result<()> {
        io::copy(&mut (&mut self.answers).take(bytes + 1), &mut io::sink()).map(drop)
    }
}

impl Drop for CatFile {
    fn drop(&mut self) {
        // Waiting closes its input, on which it ends.
        let _ = self.child.wait();
    }
}
