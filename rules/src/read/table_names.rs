//! Tables and views whose name another file has too.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use super::files::CandidateFile;
use super::formats::DocumentContracts;
use super::{LoadOptions, LoadedFiles, Loader, quoted, read_file};
use crate::model::path::field_mut;
use crate::{Contract, Mistake};

type ReadFile = (Vec<DocumentContracts>, Loader);

/// Lets a contract for one table take the place of the default for it. If names still repeat, the files of tables are
/// read again, so that their rules and references have the longer names too.
pub(super) fn tell_apart(
    found: &[CandidateFile],
    read: &mut [ReadFile],
    included: &HashSet<PathBuf>,
    options: &LoadOptions,
) {
    let mut files: Vec<_> = found.iter().zip(read).filter(|(found, _)| !included.contains(&found.identity)).collect();
    let specific = files.iter().flat_map(|(_, file)| contracts(file).filter(|it| !is_default(it, &file.1)));
    let specific: HashSet<_> = specific.map(name_and_topic).collect();
    let defaults = files.iter().flat_map(|(_, file)| contracts(file).filter(|it| is_default(it, &file.1)));
    let pii: HashMap<_, _> = defaults.map(|default| (name_and_topic(default), pii_paths(default))).collect();
    let mut counts: HashMap<_, usize> = HashMap::new();
    for (_, file) in &mut files {
        drop_replaced(file, &specific, &pii);
        for contract in contracts(file) {
            *counts.entry((contract.name.clone(), contract.version.clone())).or_default() += 1;
        }
    }
    let shared: HashSet<_> = counts.into_iter().filter(|(_, count)| *count > 1).map(|((name, _), _)| name).collect();
    if shared.is_empty() {
        return;
    }
    let shared = Rc::new(shared);
    for (found, file) in files.into_iter().filter(|(_, file)| file.1.has_tables) {
        *file = read_file(found, &Rc::clone(&file.1.siblings), options, Rc::clone(&shared));
        drop_replaced(file, &specific, &pii);
    }
}

fn contracts((documents, _): &ReadFile) -> impl Iterator<Item = &Contract> {
    documents.iter().flat_map(|document| &document.contracts)
}

fn is_default(contract: &Contract, loader: &Loader) -> bool {
    loader.defaults.contains(&contract.place.line)
}

fn name_and_topic(contract: &Contract) -> (String, String) {
    (contract.name.clone(), contract.topic().into())
}

fn pii_paths(contract: &Contract) -> Vec<String> {
    contract.all_fields().into_iter().filter(|(_, field)| field.pii).map(|(path, _)| path).collect()
}

/// What a default has marked `pii` stays so in the contract that takes its place.
fn drop_replaced(
    (documents, loader): &mut ReadFile,
    specific: &HashSet<(String, String)>,
    pii: &HashMap<(String, String), Vec<String>>,
) {
    for document in documents {
        document.contracts.retain(|it| !(is_default(it, loader) && specific.contains(&name_and_topic(it))));
        for contract in &mut document.contracts {
            for path in pii.get(&name_and_topic(contract)).into_iter().flatten() {
                // A field within JSON that this contract does not declare makes all of that JSON sensitive.
                let mut holders = path.rmatch_indices(['.', '[']).map(|(at, _)| &path[..at]);
                let declared = Some(path.as_str()).filter(|path| contract.field(path).is_some());
                let nearest = declared.or_else(|| holders.find(|holder| contract.field(holder).is_some()));
                if let Some(field) = nearest.and_then(|path| field_mut(&mut contract.fields, path)) {
                    field.pii = true;
                }
            }
        }
    }
}

/// Several contracts may take their schemas from one file, which has its views only once. A view that may be a
/// database's gives way to any other of its name.
pub(super) fn drop_repeated_views(loaded: &mut LoadedFiles) {
    let mut places = HashSet::new();
    loaded.views.retain(|view| places.insert(view.place.to_string()));
    let own_views = loaded.views.iter().chain(loaded.contracts.iter().flat_map(|contract| &contract.views));
    let mut taken: HashSet<_> = own_views.filter(|view| !view.is_foreign).map(|view| view.name.clone()).collect();
    taken.extend(loaded.contracts.iter().map(|contract| contract.name.clone()));
    loaded.views.retain(|view| {
        let is_kept = !view.is_foreign || taken.insert(view.name.clone());
        if !is_kept {
            let message = format!("the name {} is taken, so this view is left out", quoted(&view.name));
            loaded.mistakes.push(Mistake::warning(&view.place, message).with_hint("rename it, if it is for stipule"));
        }
        is_kept
    });
}
