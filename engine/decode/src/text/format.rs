//! The named formats of strings, as JSON Schema defines them.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use arrow::array::{BooleanArray, StringArray};
use serde::Deserialize;

use super::test_each;
use crate::value::time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Email,
    Uuid,
    Ulid,
    Uri,
    UriReference,
    Hostname,
    Ipv4,
    Ipv6,
    Ip,
    Date,
    Time,
    DateTime,
    Duration,
}

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    pub fn matches(&self, values: &StringArray) -> BooleanArray {
        match self {
            Self::Email => test_each(values, is_email),
            Self::Uuid => test_each(values, is_uuid),
            Self::Ulid => test_each(values, is_ulid),
            Self::Uri => test_each(values, |value| fluent_uri::Uri::parse(value).is_ok()),
            Self::UriReference => test_each(values, |value| fluent_uri::UriRef::parse(value).is_ok()),
            Self::Hostname => test_each(values, is_hostname),
            Self::Ipv4 => test_each(values, is_ipv4),
            Self::Ipv6 => test_each(values, is_ipv6),
            Self::Ip => test_each(values, |value| is_ipv4(value) || is_ipv6(value)),
            Self::Date => test_each(values, |value| time::date(value.as_bytes()).is_some()),
            Self::Time => test_each(values, |value| time::is_full_time(value.as_bytes())),
            Self::DateTime => test_each(values, is_date_time),
            Self::Duration => test_each(values, is_duration),
        }
    }
}

#[inline]
fn is_uuid(value: &str) -> bool {
    let Ok(bytes) = <&[u8; 36]>::try_from(value.as_bytes()) else { return false };
    // Eight digits at once: adding to a byte of ASCII carries into its top bit just when the byte reaches a bound.
    const ONES: u64 = u64::MAX / 255;
    let within = |word: u64, first: u64, last: u64| {
        word.wrapping_add(ONES * (0x80 - first)) & !word.wrapping_add(ONES * (0x7f - last))
    };
    let four = |at: usize| u64::from(u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]));
    let mut hex = ONES * 0x80;
    for (low, high) in [(0, 4), (9, 14), (19, 24), (28, 32)] {
        let word = four(low) | four(high) << 32;
        hex &= !word & (within(word, 0x30, 0x39) | within(word | (ONES * 0x20), 0x61, 0x66));
    }
    hex == ONES * 0x80 && [bytes[8], bytes[13], bytes[18], bytes[23]] == *b"----"
}

/// 26 characters of Crockford's base 32 that hold no more than 128 bits.
fn is_ulid(value: &str) -> bool {
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() && !matches!(byte | 0x20, b'i' | b'l' | b'o' | b'u');
    value.len() == 26 && value.as_bytes()[0] <= b'7' && value.bytes().all(is_digit)
}

/// The states of reading `local@domain`, each the place of its six bits in a word of [`MAILBOX`].
mod state {
    pub const FAILED: u64 = 0;
    pub const BEFORE_ATOM: u64 = 6;
    pub const IN_ATOM: u64 = 12;
    pub const BEFORE_LABEL: u64 = 18;
    pub const IN_LABEL: u64 = 24;
    pub const AFTER_HYPHEN: u64 = 30;
}

/// For each byte, the state that follows each state. A step is then one shift, which waits for no load.
static MAILBOX: [u64; 256] = {
    use state::{AFTER_HYPHEN, BEFORE_ATOM, BEFORE_LABEL, FAILED, IN_ATOM, IN_LABEL};
    let atom = IN_ATOM << BEFORE_ATOM | IN_ATOM << IN_ATOM;
    let mut table = [FAILED; 256];
    let mut byte = 0;
    while byte < 128_u8 {
        table[byte as usize] = match byte {
            b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
                atom | IN_LABEL << BEFORE_LABEL | IN_LABEL << IN_LABEL | IN_LABEL << AFTER_HYPHEN
            }
            b'-' => atom | AFTER_HYPHEN << IN_LABEL | AFTER_HYPHEN << AFTER_HYPHEN,
            b'.' => BEFORE_ATOM << IN_ATOM | BEFORE_LABEL << IN_LABEL,
            b'@' => BEFORE_LABEL << IN_ATOM,
            b'!' | b'#'..=b'\'' | b'*' | b'+' | b'/' | b'=' | b'?' | b'^'..=b'`' | b'{'..=b'~' => atom,
            _ => FAILED,
        };
        byte += 1;
    }
    table
};

#[inline]
fn read_mailbox(from: u64, text: &str) -> u64 {
    text.bytes().fold(from, |state, byte| MAILBOX[usize::from(byte)] >> (state & 63)) & 63
}

/// RFC 5321's `Mailbox`.
#[inline]
fn is_email(value: &str) -> bool {
    // No part of so short an address can be too long.
    value.len() <= 65 && read_mailbox(state::BEFORE_ATOM, value) == state::IN_LABEL || is_unusual_email(value)
}

fn is_unusual_email(value: &str) -> bool {
    let Some((local, domain)) = value.rsplit_once('@') else { return false };
    let local_fits = match local.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => {
            let escaped = quoted.bytes().try_fold(false, |escaped, byte| match byte {
                b'"' if !escaped => None,
                b' '..=b'~' => Some(!escaped && byte == b'\\'),
                _ => None,
            });
            escaped == Some(false)
        }
        None => read_mailbox(state::BEFORE_ATOM, local) == state::IN_ATOM,
    };
    let domain_fits = match domain.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => match address.split_once(':') {
            Some((tag, address)) => tag.eq_ignore_ascii_case("IPv6") && is_ipv6(address),
            None => is_ipv4(address),
        },
        None => is_domain(domain),
    };
    local_fits && domain_fits && local.len() <= 64 && value.len() <= 254
}

fn is_domain(value: &str) -> bool {
    read_mailbox(state::BEFORE_LABEL, value) == state::IN_LABEL
        && (value.len() <= 63 || value.len() <= 253 && value.split('.').all(|label| label.len() <= 63))
}

/// RFC 1123. A label in Punycode must also keep the rules of IDNA, which the `jsonschema` crate knows.
fn is_hostname(value: &str) -> bool {
    static IDNA: LazyLock<Option<jsonschema::Validator>> = LazyLock::new(|| {
        jsonschema::options().should_validate_formats(true).build(&serde_json::json!({"format": "hostname"})).ok()
    });
    let is_punycode = |label: &str| label.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("xn--"));
    is_domain(value)
        && (!value.split('.').any(is_punycode) || IDNA.as_ref().is_some_and(|idna| idna.is_valid(&value.into())))
}

fn is_ipv4(value: &str) -> bool {
    value.parse::<Ipv4Addr>().is_ok()
}

fn is_ipv6(value: &str) -> bool {
    value.parse::<Ipv6Addr>().is_ok()
}

fn is_date_time(value: &str) -> bool {
    let bytes = value.as_bytes();
    time::leading_date(bytes).is_some() && matches!(&bytes[10..], [b'T' | b't', rest @ ..] if time::is_full_time(rest))
}

/// RFC 3339, appendix A: whole numbers, and units in order with none left out between them.
fn is_duration(value: &str) -> bool {
    let has_units = |part: &str, order: &str| {
        let mut next = part.chars().find(|letter| !letter.is_ascii_digit()).and_then(|unit| order.find(unit));
        next.is_some()
            && part.split_inclusive(|letter: char| !letter.is_ascii_digit()).all(|amount| {
                let unit = next.and_then(|place| order.get(place..=place));
                next = next.map(|place| place + 1);
                amount.len() > 1 && unit.is_some_and(|unit| amount.ends_with(unit))
            })
    };
    value.strip_prefix('P').is_some_and(|rest| match rest.split_once('T') {
        Some((date, time)) => (date.is_empty() || has_units(date, "YMD")) && has_units(time, "HMS"),
        None => has_units(rest, "YMD") || has_units(rest, "W"),
    })
}
