//! What must hold of a contract, whatever its format.

use std::collections::HashMap;

use super::{LoadedFiles, Loader, quoted};
use crate::{Contract, DeclaredFormat, Envelope, Field, Mistake, Place};

const MAX_NAME_CHARS: usize = 249;

const MAX_PATH_BYTES: usize = 16 << 20;

/// A path repeats the names above it, so those of a small file can be vast. Fields that have such paths are dropped.
pub(super) fn bound_paths(contract: &mut Contract, loader: &mut Loader) {
    fn bytes(field: &Field, above: usize) -> usize {
        let own = above + field.name.len() + 2;
        own + field.children().iter().map(|child| bytes(child, own)).sum::<usize>()
    }
    if contract.fields.iter().map(|field| bytes(field, 0)).sum::<usize>() > MAX_PATH_BYTES {
        let message = format!("the paths of this contract's fields come to more than {MAX_PATH_BYTES} bytes");
        loader.error(&contract.place, message, "declare its largest objects as `type: json`");
        contract.fields.clear();
    }
}

pub(super) fn contract(contract: &mut Contract, loader: &mut Loader) {
    bound_paths(contract, loader);
    super::confluent::skip_constraints_on_ciphertext(contract);
    let name = &contract.name;
    if name.trim().is_empty() || name.chars().count() > MAX_NAME_CHARS {
        let message = format!("the name of a contract has 1 to {MAX_NAME_CHARS} characters");
        loader.error(&contract.place, message, "name it after its topic");
    } else if name.contains(Contract::is_barred_from_name) {
        let message = format!("the name {} holds `/`, `:` or a control character", quoted(name));
        loader.error(&contract.place, message, "use letters, digits, `_`, `-` and `.`");
    }
    let has_rows = !contract.fields.is_empty() || contract.source.envelope != Envelope::None;
    if contract.source.format == Some(DeclaredFormat::Text) && has_rows {
        let hint = "write `schema: []` and no `envelope`, or name another format";
        loader.error(&contract.place, "messages of `format: text` have no fields", hint);
    }
    distinct(contract.rules.iter().map(|rule| (&*rule.name, &rule.place)), "rule", &mut loader.mistakes);
    distinct(contract.views.iter().map(|view| (&*view.name, &view.place)), "view", &mut loader.mistakes);
    distinct(contract.consumers.iter().map(|one| (&*one.name, &one.place)), "consumer", &mut loader.mistakes);
}

pub(super) fn distinct_fields(fields: &[Field], loader: &mut Loader) {
    distinct(fields.iter().map(|field| (&*field.name, &field.place)), "field", &mut loader.mistakes);
}

/// Notes each name that has come before.
pub(super) fn distinct<'a>(named: impl Iterator<Item = (&'a str, &'a Place)>, what: &str, mistakes: &mut Vec<Mistake>) {
    let mut seen = HashMap::new();
    for (name, place) in named {
        if let Some(first) = seen.insert(name, place) {
            let mistake = Mistake::error(place, format!("there is already a {what} named {}", quoted(name)));
            mistakes.push(mistake.with_hint(format!("rename or remove one; the other is at {first}")));
        }
    }
}

/// Sets aside each contract that cannot be told from an earlier one.
pub(super) fn together(loaded: &mut LoadedFiles) {
    let mut versions: HashMap<String, Vec<(Option<String>, Place)>> = HashMap::new();
    for contract in std::mem::take(&mut loaded.contracts) {
        let earlier = versions.entry(contract.name.clone()).or_default();
        let differs =
            |version: &Option<String>| version.as_ref().zip(contract.version.as_ref()).is_some_and(|(a, b)| a != b);
        if let Some((_, first)) = earlier.iter().find(|(version, _)| !differs(version)) {
            let message = format!("there is already a contract named {}, at {first}", quoted(&contract.name));
            let hint = "rename one, or give each its own `version` to run both during a migration";
            loaded.mistakes.push(Mistake::error(&contract.place, message).with_hint(hint));
            loaded.broken.push(contract);
        } else {
            earlier.push((contract.version.clone(), contract.place.clone()));
            loaded.contracts.push(contract);
        }
    }
    distinct(loaded.views.iter().map(|view| (&*view.name, &view.place)), "view", &mut loaded.mistakes);
}
