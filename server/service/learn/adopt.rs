//! Makes files of learned contracts. The monitor knows a contract by its name and topic, so its state goes on.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::store::LearnedContracts;

/// What a learned contract hides is not to show just because it has become a file.
const KEEP_MASKS: &str = "\nmask_undeclared: true  # take this out once all PII is marked\n";

#[derive(Serialize, Deserialize)]
pub struct Adopted {
    pub topic: String,
    pub contract: String,
    pub file_name: String,
    pub text: String,
    /// Where the server has written it, if it has.
    pub path: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum AdoptionError {
    #[error("the topic `{0}` has no learned contract; monitor.topics says why")]
    NotLearned(String),
    #[error("{0} exists already, and was left as it is")]
    Exists(PathBuf),
}

/// Writes a whole file or none, and never over another.
pub fn create_file(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Its name starts with a dot, so it is not loaded.
    let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path).map(drop).map_err(|error| error.error)
}

/// A folder is not searched for hidden files, the config or scenarios.
fn file_name(topic: &str) -> String {
    let is_passed_over = topic.starts_with('.') || topic == "stipule" || topic.ends_with(".test");
    format!("{}.yaml", if is_passed_over { format!("{}_", topic.trim_start_matches('.')) } else { topic.to_owned() })
}

impl LearnedContracts {
    /// Writes each contract into the first of `folders` that takes it, if any does. A refusal writes none.
    pub fn adopt(&self, topics: &[String], folders: &[&Path]) -> Result<Vec<Adopted>, AdoptionError> {
        let mut all = Vec::<Adopted>::new();
        for topic in topics {
            let learned = self.by_topic().get(topic).ok_or_else(|| AdoptionError::NotLearned(topic.clone()))?;
            let file_name = file_name(topic);
            let mut paths = folders.iter().map(|folder| folder.join(&file_name));
            if let Some(path) = paths.find(|path| path.symlink_metadata().is_ok()) {
                return Err(AdoptionError::Exists(path));
            }
            if all.iter().all(|other| other.topic != *topic) {
                let contract = learned.contract.name.clone();
                all.push(Adopted {
                    topic: topic.clone(),
                    contract,
                    file_name,
                    text: format!("{}{KEEP_MASKS}", learned.stored.text),
                    path: None,
                });
            }
        }
        for adopted in &mut all {
            for path in folders.iter().map(|folder| folder.join(&adopted.file_name)) {
                match create_file(&path, &adopted.text) {
                    Ok(()) => {
                        adopted.path = Some(path);
                        break;
                    }
                    Err(error)
                        if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {}
                    Err(error) => tracing::warn!("cannot write {}: {error}", path.display()),
                }
            }
        }
        Ok(all)
    }
}
