//! Notices that the files of contracts have changed, by looking at them once a second.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Service;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const EXTENSIONS: [&str; 6] = ["yaml", "yml", "json", "sql", "avsc", "proto"];
const FOLDER_DEPTH: usize = 32;

/// For each file: where it really is, its size, and when it changed. A ConfigMap swap changes the first.
pub(super) type Look = BTreeMap<PathBuf, Option<(PathBuf, u64, Option<SystemTime>)>>;

pub(super) fn look_at(paths: &[PathBuf], included: &[PathBuf]) -> Look {
    fn add(path: &Path, depth: usize, named: bool, look: &mut Look) {
        let metadata = path.metadata().ok();
        if metadata.as_ref().is_some_and(std::fs::Metadata::is_dir) {
            let entries = path.read_dir().into_iter().flatten().flatten().filter(|_| depth < FOLDER_DEPTH);
            entries
                .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
                .for_each(|entry| add(&entry.path(), depth + 1, false, look));
        } else if named
            || path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
        {
            look.insert(
                path.into(),
                metadata
                    .and_then(|metadata| Some((path.canonicalize().ok()?, metadata.len(), metadata.modified().ok()))),
            );
        }
    }
    let mut look = Look::new();
    paths.iter().for_each(|path| add(path, 0, true, &mut look));
    for path in included {
        if !look.contains_key(path) {
            add(path, FOLDER_DEPTH, true, &mut look);
        }
    }
    look
}

impl Service {
    /// Reloads once the files differ from those that were loaded, and have stood still for one look.
    pub(super) fn watch_files(&self, mut loaded: Look) {
        let included = || self.monitor.lock().definitions().files.clone();
        loaded.extend(
            look_at(&[], &included()).into_iter().filter(|(path, _)| !loaded.contains_key(path)).collect::<Vec<_>>(),
        );
        let mut last = loaded.clone();
        loop {
            for _ in 0..LOOK_EVERY.as_millis() / 100 {
                std::thread::sleep(Duration::from_millis(100));
                if self.is_stopping() {
                    return;
                }
            }
            let look = look_at(&self.options.paths, &included());
            if look == last && look != loaded {
                self.reload();
                loaded = look.clone();
            }
            last = look;
        }
    }
}
