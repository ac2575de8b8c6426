//! Confluent's tag `PII`. A field has it in the schema itself, or from `metadata.tags` beside the schema in the registry.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;

pub(super) fn is_pii_tag(tag: &str) -> bool {
    tag.eq_ignore_ascii_case("pii")
}

/// The paths that `metadata.tags` gives the tag. A path is `RECORD.field` with the full name of an Avro record or a
/// Protobuf message, or `$.field.field` in JSON Schema. `?` stands for a character and `*` for several, within one
/// name; `**` also crosses dots.
#[derive(Default)]
pub(crate) struct PiiPaths(Vec<Vec<GlobToken>>);

#[derive(Clone, Copy)]
enum GlobToken {
    Literal(char),
    OneCharacter,
    WithinName,
    AcrossNames,
}

impl PiiPaths {
    pub fn new(tags: &BTreeMap<String, Vec<String>>) -> Self {
        let tagged = tags.iter().filter(|(_, tags)| tags.iter().any(|tag| is_pii_tag(tag)));
        Self(tagged.map(|(path, _)| tokens(path)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, full_name: &str) -> bool {
        self.0.iter().any(|tokens| matches(tokens, full_name))
    }
}

/// The tags that `metadata.tags` gives a field.
pub(super) fn tags_of(tags: &BTreeMap<String, Vec<String>>, full_name: &str) -> Vec<String> {
    let matching = tags.iter().filter(|(path, _)| matches(&tokens(path), full_name));
    matching.flat_map(|(_, tags)| tags.clone()).collect()
}

/// An index such as `[0]` or `[*]` is left out, since a mask covers all items of an array.
fn tokens(path: &str) -> Vec<GlobToken> {
    let mut tokens = Vec::new();
    // As in Confluent's matcher, `$.a.**.*` takes the fields directly in `a` too.
    let path = path.replace("**.*", "**");
    let mut rest = path.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '*' if rest.next_if_eq(&'*').is_some() => tokens.push(GlobToken::AcrossNames),
            '*' => tokens.push(GlobToken::WithinName),
            '?' => tokens.push(GlobToken::OneCharacter),
            '[' => while rest.next().is_some_and(|inside| inside != ']') {},
            '\\' => tokens.push(GlobToken::Literal(rest.next().unwrap_or('\\'))),
            literal => tokens.push(GlobToken::Literal(literal)),
        }
    }
    tokens
}

/// Follows every way through the pattern at once, so that no pattern takes long.
fn matches(tokens: &[GlobToken], name: &str) -> bool {
    // A place is the number of tokens that are used up. A wildcard may be passed without a character.
    let reach = |places: &mut BTreeSet<usize>, mut place: usize| {
        while places.insert(place) && matches!(tokens.get(place), Some(GlobToken::WithinName | GlobToken::AcrossNames))
        {
            place += 1;
        }
    };
    let mut places = BTreeSet::new();
    reach(&mut places, 0);
    for next in name.chars() {
        for place in std::mem::take(&mut places) {
            match tokens.get(place) {
                Some(GlobToken::Literal(literal)) if *literal == next => reach(&mut places, place + 1),
                Some(GlobToken::OneCharacter) if next != '.' => reach(&mut places, place + 1),
                Some(GlobToken::WithinName) if next != '.' => reach(&mut places, place),
                Some(GlobToken::AcrossNames) => reach(&mut places, place),
                _ => {}
            }
        }
    }
    places.contains(&tokens.len())
}

/// The types that have a tagged field at any depth. `tagged` have one of their own, and `holders` gives the types that
/// have a field of each type. A value that is read as `json` has no fields to mask, so one of such a type is masked whole.
pub(super) fn types_holding_pii<T: Clone + Eq + Hash>(mut tagged: Vec<T>, holders: &HashMap<T, Vec<T>>) -> HashSet<T> {
    let mut found = HashSet::new();
    while let Some(next) = tagged.pop() {
        if found.insert(next.clone()) {
            tagged.extend(holders.get(&next).into_iter().flatten().cloned());
        }
    }
    found
}
