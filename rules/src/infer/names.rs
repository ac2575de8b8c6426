//! What the name of a field says of its values.

use crate::model::pii::words;

const PII: &str = "email mail phone mobile telephone ssn passport iban street address ip dob birthdate birthday birth \
                   surname firstname lastname fullname username password secret token card";
/// Before `name`, these make it that of a person.
const PERSONS: &str = "first last full given family middle user customer contact person holder";
/// As the last word, these say something about PII and are none.
const ABOUT_PII: &str = "type verified count status country";
const TIMES: &str = "event occurred timestamp ts time updated created at date";
/// Their values come from a list in a program. Other codes, such as those of airports, come from the world.
const LISTS: &str = "status state type kind level mode method currency country tier category channel priority severity \
                     action op operation unit result outcome role plan platform stage phase direction side";
/// No healthy value of these is negative, unlike a delay, a balance or a temperature.
const SIZES: &str = "count quantity qty price total size bytes length width height weight duration age distance";

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|own| own == word)
}

fn ends_in(name: &str, list: &str) -> bool {
    words(name).last().is_some_and(|word| has(list, word))
}

pub(super) fn is_id(name: &str) -> bool {
    ends_in(name, "id uuid key guid")
}

pub(super) fn is_version(name: &str) -> bool {
    words(name).iter().any(|word| word == "version")
}

pub(super) fn is_money(name: &str) -> bool {
    ends_in(name, "amount price total cost fee tax balance")
}

pub(super) fn is_from_list(path: &str) -> bool {
    ends_in(path, LISTS)
}

pub(super) fn is_size(path: &str) -> bool {
    ends_in(path, SIZES)
}

/// How likely a time of this name is that of the event: 0 is the likeliest, and `None` is no name of a time.
pub(super) fn rank_as_time(name: &str) -> Option<usize> {
    let words = words(name);
    TIMES.split(' ').position(|likely| words.iter().any(|word| word == likely))
}

/// Also true of what lies within such a field, as `address.line1` does.
pub(super) fn is_pii(path: &str) -> bool {
    let all = words(path);
    let is_name =
        all == ["name"] || all.windows(2).any(|pair| pair[1] == "name" && has(PERSONS, pair[0].trim_end_matches('s')));
    let is_listed = |word: &String| {
        has(PII, word) || ["s", "es"].iter().any(|end| word.strip_suffix(end).is_some_and(|one| has(PII, one)))
    };
    !ends_in(path, ABOUT_PII) && (is_name || all.iter().any(is_listed))
}
