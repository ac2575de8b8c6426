//! Where each contract's forwarder keeps its journal and its spool, within the state folder.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use stipule_source::kafka::Forwarder;

const ENFORCE: &str = "forward";
const REPLAY: &str = "replay";

pub(super) fn enforcer_folder(state: &Path, contract: &str) -> PathBuf {
    state.join(ENFORCE).join(file_name(contract))
}

pub fn replay_folder(state: &Path, contract: &str) -> PathBuf {
    state.join(REPLAY).join(file_name(contract))
}

/// The folders of enforcers that hold messages which are not yet forwarded.
pub(super) fn folders_with_spool(state: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(state.join(ENFORCE)).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|folder| Forwarder::has_spool(folder)).collect()
}

/// The name, with `%` and two hex digits for each byte that a file system might take amiss.
fn file_name(contract: &str) -> String {
    let mut name = String::new();
    for byte in contract.bytes() {
        if byte.is_ascii_alphanumeric() || b"_-".contains(&byte) || (byte == b'.' && !name.is_empty()) {
            name.push(char::from(byte));
        } else {
            // Writing to a string cannot fail.
            let _ = write!(name, "%{byte:02X}");
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_inside_its_folder() {
        assert_eq!(file_name("shop.orders-v2"), "shop.orders-v2");
        assert_eq!(file_name("../a%b"), "%2E.%2Fa%25b");
    }
}
