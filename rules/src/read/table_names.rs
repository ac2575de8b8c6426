//! Tables whose name another contract has too.

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use super::files::CandidateFile;
use super::formats::DocumentContracts;
use super::{LoadOptions, Loader, read_file};

/// If names repeat, reads the files of tables again, so that their rules and references have the longer names too.
pub(super) fn tell_apart(
    found: &[CandidateFile],
    read: &mut [(Vec<DocumentContracts>, Loader)],
    included: &HashSet<PathBuf>,
    options: &LoadOptions,
) {
    let files: Vec<_> = found.iter().zip(read).filter(|(found, _)| !included.contains(&found.identity)).collect();
    let contracts = files.iter().flat_map(|(_, file)| &file.0).flat_map(|document| &document.contracts);
    let mut seen = HashSet::new();
    let repeated = contracts.filter(|contract| !seen.insert((&contract.name, &contract.version)));
    let shared: Rc<HashSet<_>> = Rc::new(repeated.map(|contract| contract.name.clone()).collect());
    for (found, file) in files.into_iter().filter(|(_, file)| file.1.has_tables && !shared.is_empty()) {
        *file = read_file(found, options, Rc::clone(&shared));
    }
}
