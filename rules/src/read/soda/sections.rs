//! The sections of a SodaCL file: `checks for TABLE`, `for each dataset`, and the filters and settings that they use.

use std::collections::BTreeMap;

use super::sodacl;
use super::validity::{MISSING_KEYS, VALIDITY_KEYS, spelling};
use crate::Contract;
use crate::read::expect::texts;
use crate::read::table::{Check, Keys, Skip, TableDefinition, skip};
use crate::read::{File, Loader, YamlNode, quoted};

pub(super) fn recognises(root: &YamlNode) -> bool {
    root.entries().any(|(key, ..)| key.starts_with("checks for ") || is_for_each(key))
}

fn is_for_each(key: &str) -> bool {
    key.starts_with("for each dataset ") || key.starts_with("for each table ")
}

/// The table and the partition of a key such as `checks for orders [daily]`.
fn section<'k>(key: &'k str, opening: &str) -> Option<(&'k str, Option<&'k str>)> {
    let rest = key.strip_prefix(opening)?;
    let (table, partition) = rest.split_once('[').map_or((rest, None), |(table, partition)| (table, Some(partition)));
    Some((table.trim().trim_matches('"'), partition))
}

/// The names that a `for each` includes and those that it excludes, in which `%` stands for any text.
fn datasets(each: &YamlNode) -> [Vec<String>; 2] {
    let listed = texts(each.get("datasets").or(each.get("tables")));
    let (excluded, included): (Vec<_>, Vec<_>) = listed.iter().partition(|line| line.starts_with("exclude "));
    let name = |line: &String| {
        let name = line.trim_start_matches("include ").trim_start_matches("exclude ");
        name.rsplit('.').next().unwrap_or(name).trim().replace('*', "%")
    };
    [included, excluded].map(|lines| lines.into_iter().map(name).collect())
}

fn is_like(name: &str, pattern: &str) -> bool {
    let name = name.to_lowercase();
    let pattern = pattern.to_lowercase();
    let pieces: Vec<_> = pattern.split('%').collect();
    let [first, middle @ .., last] = &pieces[..] else { return name == pattern };
    let inside = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inside.and_then(|inside| middle.iter().try_fold(inside, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

fn covers(each: &YamlNode, name: &str) -> bool {
    let [included, excluded] = datasets(each).map(|patterns| patterns.iter().any(|pattern| is_like(name, pattern)));
    included && !excluded
}

pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Vec<Contract> {
    let mut tables = BTreeMap::new();
    let sections: Vec<_> = root.entries().collect();
    for &(name, key, body) in loader.few(&sections, "sections", &root.place) {
        if let Some((table, _)) = section(name, "checks for ") {
            loader.list(body);
            tables.entry(table.to_owned()).or_insert(&key.place);
        } else if is_for_each(name) {
            loader.known_keys(body, "`for each`", &["datasets", "tables", "checks"], false);
            let [included, _] = datasets(body);
            for table in loader.few(&included, "datasets", &key.place) {
                if table.contains('%') {
                    let message = format!("{} stands only for the tables that this file names", quoted(table));
                    loader.warn(&key.place, message, "list each table by its name");
                } else if covers(body, table) {
                    tables.entry(table.clone()).or_insert(&key.place);
                }
            }
        } else if !name.starts_with("filter ") && !name.starts_with("configurations for ") && name != "variables" {
            loader.warn(&key.place, format!("{} is not read", quoted(name)), "put checks under `checks for TABLE`");
        }
    }
    let tables = Vec::from_iter(tables);
    let contracts = loader.few(&tables, "tables", &root.place).iter().map(|(name, place)| {
        let mut table = TableDefinition::in_file(name, file, place, loader);
        table.folds_names = true;
        add_own(&mut table, root, &Check::default());
        table.finish(loader)
    });
    contracts.collect()
}

/// Adds the checks that are for this table.
pub(super) fn add_own(table: &mut TableDefinition, root: &YamlNode, outer: &Check) {
    let is_own = |key, opening| section(key, opening).filter(|(name, _)| table.is_called(name));
    let settings = root.entries().find(|(key, ..)| is_own(key, "configurations for ").is_some()).map(|(.., body)| body);
    let own_name = table.other_names.first().unwrap_or(&table.contract.name);
    let mut sections = Vec::new();
    for (name, key, body) in root.entries() {
        if let Some(own) = is_own(name, "checks for ") {
            sections.push((own.1.map(|_| own), key, body.items()));
        } else if is_for_each(name) && covers(body, own_name) {
            sections.push((None, key, body.items_of("checks")));
        }
    }
    report_unused_settings(table, settings);
    // A column gets its type from the checks that state one, before any reads it as it is.
    for states_type in [true, false] {
        for (partition, key, checks) in &sections {
            let checks: Vec<_> = checks.iter().filter(|check| sodacl::states_type(check) == states_type).collect();
            if checks.is_empty() {
                continue;
            }
            match table.attempt(|table| narrowed(table, root, *partition, outer)) {
                Ok(outer) => checks.into_iter().for_each(|check| sodacl::add(table, check, &outer, settings)),
                Err(Skip(reason)) => table.skip("checks", reason, &key.place),
            }
        }
    }
}

fn narrowed(
    table: &mut TableDefinition,
    root: &YamlNode,
    partition: Option<(&str, Option<&str>)>,
    outer: &Check,
) -> Result<Check, Skip> {
    let mut outer = outer.clone();
    if partition.is_some() {
        let Some((.., filter)) = root.entries().find(|(name, ..)| section(name, "filter ") == partition) else {
            return skip("its filter is not in this file");
        };
        let keys = Keys::of(filter);
        table.filter(&mut outer, keys.needed("where")?.text())?;
        keys.all_taken()?;
    }
    Ok(outer)
}

fn report_unused_settings(table: &mut TableDefinition, settings: Option<&YamlNode>) {
    for (name, key, _) in settings.into_iter().flat_map(YamlNode::entries) {
        let setting = name.split_once(" for ").map(|(setting, _)| spelling(setting.trim())).unwrap_or_default();
        if !MISSING_KEYS.iter().chain(&VALIDITY_KEYS).any(|known| *known == setting) || !sodacl::is_shared(&setting) {
            table.skip("configurations", format!("{} is not a setting that Soda applies", quoted(name)), &key.place);
        }
    }
}
