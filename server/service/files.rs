//! Notices that the files of contracts have changed, by looking at them once a second.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime};

use super::ingestion::Ingestion;
use super::reload::ReloadRequest;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const EXTENSIONS: [&str; 6] = ["yaml", "yml", "json", "sql", "avsc", "proto"];
const FOLDER_DEPTH: usize = 32;

/// For each file: where it really is, its size, and when it changed. A ConfigMap swap changes the first.
pub(super) type FileVersions = BTreeMap<PathBuf, Option<(PathBuf, u64, Option<SystemTime>)>>;

/// Of the files at or below `paths`, and of those that they include.
pub(super) fn versions(paths: &[PathBuf], included: &[PathBuf]) -> FileVersions {
    let mut versions = FileVersions::new();
    for path in paths {
        add(path, 0, &mut versions);
    }
    for path in included.iter().filter(|path| !path.is_dir()) {
        versions.entry(path.clone()).or_insert_with(|| version(path));
    }
    versions
}

fn version(path: &Path) -> Option<(PathBuf, u64, Option<SystemTime>)> {
    let metadata = path.metadata().ok()?;
    Some((path.canonicalize().ok()?, metadata.len(), metadata.modified().ok()))
}

fn add(path: &Path, depth: usize, versions: &mut FileVersions) {
    if !path.is_dir() {
        let extension = path.extension().unwrap_or_default();
        if depth == 0 || EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            versions.insert(path.into(), version(path));
        }
    } else if depth < FOLDER_DEPTH {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            if !entry.file_name().to_string_lossy().starts_with('.') {
                add(&entry.path(), depth + 1, versions);
            }
        }
    }
}

impl Ingestion {
    /// Reloads when it is asked to, and once the files differ from those that were loaded and have stood still for one
    /// look.
    pub(super) fn watch_files(&self, mut loaded: FileVersions, requests: Receiver<ReloadRequest>) {
        let included = || self.service.status_snapshot().definitions.files.clone();
        for (path, version) in versions(&[], &included()) {
            loaded.entry(path).or_insert(version);
        }
        let mut last = loaded.clone();
        let mut looked_at = Instant::now();
        while !self.service.is_stopping() {
            if let Ok(request) = requests.recv_timeout(LOOK_EVERY / 10) {
                // Whoever asked may have gone.
                _ = request.send(self.reload());
            }
            if looked_at.elapsed() < LOOK_EVERY {
                continue;
            }
            let present = versions(&self.service.options.paths, &included());
            if present == last && present != loaded {
                self.reload();
                loaded = present.clone();
            }
            last = present;
            looked_at = Instant::now();
        }
    }
}
