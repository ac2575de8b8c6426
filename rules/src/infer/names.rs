//! What the name of a field says of its values.

use crate::model::pii::words;

const PII: &str = "email mail phone mobile telephone ssn passport iban street address ip dob birthdate birthday birth \
                   surname firstname lastname fullname username card cvv cvc authorization authorisation cookie credential \
                   pwd passphrase passcode jwt bearer otp";
/// These also count at the end of a word, as in `accesstoken`.
const SECRETS: &str = "password passwd secret token";
/// Before `key`, these make it a credential.
const KEYS: &str = "api private access secret signing encryption auth ssh license licence master session";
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
    let is_key = |word: &str| word.strip_suffix("key").is_some_and(|kind| has(KEYS, kind));
    let is_one = |word: &str| has(PII, word) || is_key(word) || SECRETS.split(' ').any(|end| word.ends_with(end));
    let is_listed = |word: &String| ["", "s", "es"].iter().any(|end| word.strip_suffix(end).is_some_and(is_one));
    let names_key = all.windows(2).any(|pair| has(KEYS, &pair[0]) && has("key keys", &pair[1]));
    let is_auth = ends_in(path, "auth") || all.windows(2).any(|pair| pair == ["auth", "header"]);
    !ends_in(path, ABOUT_PII) && (is_name || names_key || is_auth || all.iter().any(is_listed))
}

/// Whether a key holds a UUID, a hash or another long run of hexadecimal digits.
pub(super) fn holds_generated_id(key: &str) -> bool {
    let is_id = |run: &str| run.len() >= 12 && run.bytes().any(|byte| byte.is_ascii_digit());
    key.split(|c: char| !c.is_ascii_hexdigit() && c != '-').any(|run| is_id(&run.replace('-', "")))
}
