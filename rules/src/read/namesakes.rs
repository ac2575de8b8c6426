//! Tells apart contracts that have the same name although nobody chose it, such as the records `shop.Event` and
//! `billing.Event`, or one topic in the AsyncAPI documents of two applications.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::{LoadedFiles, quoted};
use crate::{Contract, Mistake};

/// A larger group of one name is left to be refused, since each of its contracts is compared with each other.
const MAX_NAMESAKES: usize = 1_000;

pub(super) struct SpareNames {
    /// The best first.
    pub names: Vec<String>,
    /// What the contract's `version` is a version of, if not of the contract.
    pub family: Option<String>,
}

pub(super) fn tell_apart<'a>(loaded: &mut LoadedFiles, spare_of: impl Fn(&Contract) -> Option<&'a SpareNames>) {
    let contracts = &mut loaded.contracts;
    let spares: Vec<_> = contracts.iter().map(spare_of).collect();
    let mut taken: HashSet<_> = contracts.iter().map(|contract| contract.name.clone()).collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, contract) in contracts.iter().enumerate() {
        groups.entry(contract.name.clone()).or_default().push(index);
    }
    let mut copies = HashSet::new();
    for (name, group) in groups.into_iter().filter(|(_, group)| (2..=MAX_NAMESAKES).contains(&group.len())) {
        let mut distinct: Vec<usize> = Vec::new();
        for index in group {
            if spares[index].is_some() && distinct.iter().any(|other| contracts[*other] == contracts[index]) {
                copies.insert(index);
            } else {
                distinct.push(index);
            }
        }
        let are_versions = |one: usize, other: usize| {
            let families = spares[one].zip(spares[other]).map(|(one, other)| (&one.family, &other.family));
            let versions = contracts[one].version.as_ref().zip(contracts[other].version.as_ref());
            families.is_none_or(|(one, other)| one == other) && versions.is_some_and(|(one, other)| one != other)
        };
        let clashing: Vec<_> = distinct
            .iter()
            .filter(|one| distinct.iter().any(|other| other != *one && !are_versions(**one, *other)))
            .filter_map(|&index| Some((index, choices(&contracts[index], spares[index]?))))
            .collect();
        for (index, names) in &clashing {
            let is_own = |name: &String| clashing.iter().all(|(other, names)| other == index || !names.contains(name));
            let Some(new) = names.iter().find(|name| !taken.contains(*name) && is_own(name)) else { continue };
            let contract = &mut contracts[*index];
            taken.insert(new.clone());
            contract.name.clone_from(new);
            let message = format!("several contracts are named {}, so this one is {}", quoted(&name), quoted(new));
            let hint = format!(
                "it reads the topic {}; to choose both, write a contract with this file as its `schema`",
                quoted(contract.topic())
            );
            loaded.mistakes.push(Mistake::warning(&contract.place, message).with_hint(hint));
        }
    }
    let kept = std::mem::take(contracts).into_iter().enumerate().filter(|(index, _)| !copies.contains(index));
    *contracts = kept.map(|(_, contract)| contract).collect();
}

/// The spare names, then the file's, then the contract's own after ever more of its file's path.
fn choices(contract: &Contract, spare: &SpareNames) -> Vec<String> {
    let path = Path::new(&*contract.place.file);
    let folders = path.parent().into_iter().flat_map(|folder| folder.iter().rev());
    let mut names = spare.names.clone();
    let mut name = contract.name.clone();
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let stem = stem.trim_end_matches(".schema");
    // Without a topic of its own it reads the one of its name, for which the file's name is as good a guess.
    names.extend(contract.source.topic.is_none().then(|| stem.to_owned()));
    names.push(format!("{stem}.{name}"));
    for folder in folders.map(|folder| folder.to_string_lossy()).filter(|folder| !matches!(&**folder, "." | ".." | "/"))
    {
        name = format!("{folder}.{name}");
        names.push(name.clone());
    }
    names.extend(path.file_name().map(|file| format!("{}.{name}", file.to_string_lossy())));
    names.iter().map(|name| name.replace(Contract::is_barred_from_name, "_")).collect()
}
