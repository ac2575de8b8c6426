//! Dates, times and timestamps from text.

use chrono::format::{Item, Parsed};
use chrono::{DateTime, NaiveTime, Offset, TimeZone, Timelike};
use chrono_tz::Tz;

/// Microseconds since 1970 in UTC, or a length of time in microseconds.
pub type Micros = i64;

pub const SECOND: Micros = 1_000_000;
pub const DAY: Micros = 86_400 * SECOND;
/// The years 0 to 9999, in days since 1970.
pub(crate) const DAYS: std::ops::Range<i64> = -719_528..2_932_897;

/// Checks eight bytes against a shape in which `0` is any digit, and gives a word in which byte `i` holds the
/// two-digit number that starts at `i`.
#[inline(always)]
fn pairs(text: &[u8], shape: &[u8; 8]) -> Option<[u8; 8]> {
    let digits = u64::from_le_bytes(*text.first_chunk()?) ^ u64::from_le_bytes(*shape);
    let headroom = u64::from_le_bytes(shape.map(|byte| if byte == b'0' { 0x76 } else { 0x7f }));
    let fits = (digits.wrapping_add(headroom) | digits) & 0x8080_8080_8080_8080 == 0;
    fits.then(|| (digits * 10 + (digits >> 8)).to_le_bytes())
}

#[inline(always)]
fn two_digits(text: &[u8]) -> Option<u8> {
    let [tens, ones] = text.first_chunk()?.map(|byte| byte.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| tens * 10 + ones)
}

/// The days since 1970 of the `YYYY-MM-DD` that `text` starts with.
#[inline(always)]
pub(crate) fn leading_date(text: &[u8]) -> Option<i32> {
    const LENGTHS: [u32; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    const SINCE_MARCH: [u32; 12] = [306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275];
    let head = pairs(text, b"0000-00-")?;
    let year = u32::from(head[0]) * 100 + u32::from(head[2]);
    let month = usize::from(head[5]).wrapping_sub(1);
    let day = u32::from(two_digits(&text[8..])?).wrapping_sub(1);
    let leap_day = || month == 1 && day == 28 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if day >= *LENGTHS.get(month)? && !leap_day() {
        return None;
    }
    // Years that start in March end in their leap day. One more cycle of 400 keeps year 0 positive.
    let year = year + 400 - u32::from(month < 2);
    Some((year * 365 + year / 4 - year / 100 + year / 400 + SINCE_MARCH[month] + day).cast_signed() - 865_565)
}

pub fn date(text: &[u8]) -> Option<i32> {
    if text.len() == 10 { leading_date(text) } else { None }
}

/// A time of day or a timestamp as it was written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Written {
    pub local: Micros,
    pub offset: Option<Micros>,
}

impl Written {
    /// `None` for a time that the zone's clocks skip. Of one that they show twice, the earlier counts.
    #[inline]
    pub fn instant(self, zone: Option<Tz>) -> Option<Micros> {
        match (self.offset, zone) {
            (Some(offset), _) => Some(self.local - offset),
            (None, None) => Some(self.local),
            (None, Some(zone)) => in_zone(self.local, zone),
        }
    }
}

fn in_zone(local: Micros, zone: Tz) -> Option<Micros> {
    let offset = zone.offset_from_local_datetime(&DateTime::from_timestamp_micros(local)?.naive_utc()).earliest()?;
    Some(local - i64::from(offset.fix().local_minus_utc()) * SECOND)
}

/// The `HH:MM[:SS[.f]][offset]` that `text` starts with, and its length.
#[inline(always)]
fn leading_time(text: &[u8]) -> Option<(Written, usize)> {
    let (hour, minute, second, mut at) = match pairs(text, b"00:00:00") {
        Some(clock) => (clock[0], clock[3], clock[6], 8),
        None if text.get(2) == Some(&b':') => (two_digits(text)?, two_digits(&text[3..])?, 0, 5),
        None => return None,
    };
    let mut fraction = 0;
    if at == 8
        && let Some(millis) = text.get(5..).and_then(|rest| pairs(rest, b":00.000Z"))
    {
        // The commonest form needs no loop. The last pair is the last digit and a zero.
        fraction = i64::from(millis[4]) * 10_000 + i64::from(millis[6]) * 100;
        at = 12;
    } else if at == 8 && matches!(text.get(at), Some(b'.' | b',')) {
        at += 1;
        while let Some(digit @ b'0'..=b'9') = text.get(at) {
            fraction += i64::from(digit - b'0') * [100_000, 10_000, 1_000, 100, 10, 1, 0][(at - 9).min(6)];
            at += 1;
        }
        if at == 9 {
            return None;
        }
    }
    let (offset, length) = match text.get(at) {
        Some(b'Z' | b'z') => (Some(0), 1),
        Some(b'+' | b'-') => leading_offset(&text[at..]).map(|(offset, length)| (Some(offset), length))?,
        _ => (None, 0),
    };
    let minutes = (i64::from(hour) * 60 + i64::from(minute)) * 60 * SECOND;
    let seconds = match second {
        ..60 => i64::from(second) * SECOND + fraction,
        // A leap second ends a day in UTC, and is held at the last instant before it.
        60 if (minutes - offset.unwrap_or(0) + 60 * SECOND) % DAY == 0 => 60 * SECOND - 1,
        _ => return None,
    };
    (hour < 24 && minute < 60).then_some((Written { local: minutes + seconds, offset }, at + length))
}

/// `+HH:MM`, `+HHMM` or `+HH`.
#[inline(always)]
fn leading_offset(text: &[u8]) -> Option<(Micros, usize)> {
    let hours = two_digits(&text[1..])?;
    let (minutes, length) = match text.get(3) {
        Some(b':') => (two_digits(&text[4..])?, 6),
        Some(b'0'..=b'9') => (two_digits(&text[3..])?, 5),
        _ => (0, 3),
    };
    let offset = (i64::from(hours) * 60 + i64::from(minutes)) * 60 * SECOND;
    (hours < 24 && minutes < 60).then_some((if text[0] == b'-' { -offset } else { offset }, length))
}

/// The timestamp in ISO 8601's extended format that `text` starts with, and its length.
#[inline(always)]
pub(crate) fn leading_timestamp(text: &[u8]) -> Option<(Written, usize)> {
    let days = leading_date(text)?;
    if !matches!(text.get(10)?, b'T' | b't' | b' ') {
        return None;
    }
    let (time, length) = leading_time(&text[11..])?;
    Some((Written { local: i64::from(days) * DAY + time.local, ..time }, 11 + length))
}

/// Takes the basic format too: `20260301T100000Z`.
pub(crate) fn timestamp(text: &[u8]) -> Option<Written> {
    if text.len() >= 15 && text[8] == b'T' {
        let parts = [&text[..4], b"-", &text[4..6], b"-", &text[6..11], b":", &text[11..13], b":", &text[13..]];
        return timestamp(&parts.concat());
    }
    leading_timestamp(text).filter(|(_, length)| *length == text.len()).map(|(written, _)| written)
}

/// One with an offset is moved to UTC.
pub(crate) fn time_of_day(text: &[u8]) -> Option<Micros> {
    let (written, length) = leading_time(text)?;
    (length == text.len()).then(|| (written.local - written.offset.unwrap_or(0)).rem_euclid(DAY))
}

/// Whether this is RFC 3339's `full-time`, which has seconds and a whole offset.
pub(crate) fn is_full_time(text: &[u8]) -> bool {
    let whole_offset = matches!(text, [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    whole_offset && text.get(5) == Some(&b':') && text.get(8) != Some(&b',') && time_of_day(text).is_some()
}

/// Reads text in a `strftime` format. The parts that the format lacks are those of 1970-01-01T00:00:00.
pub(crate) fn formatted(text: &[u8], format: &[Item<'static>]) -> Option<Written> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, str::from_utf8(text).ok()?, format.iter()).ok()?;
    if let Some(seconds) = parsed.timestamp() {
        let local = seconds.checked_mul(SECOND)?.checked_add(i64::from(parsed.nanosecond().unwrap_or(0) / 1_000))?;
        return DAYS.contains(&(local / DAY)).then_some(Written { local, offset: Some(0) });
    }
    // A part that was read is not overwritten: setting it again only fails.
    if parsed.to_naive_date().is_err() {
        if parsed.year_mod_100().is_none() {
            let _ = parsed.set_year(1970);
        }
        let _ = (parsed.set_month(1), parsed.set_day(1));
    }
    let _ = parsed.set_minute(0);
    let time = if parsed.hour_mod_12().is_some() { parsed.to_naive_time().ok()? } else { NaiveTime::MIN };
    let time = time.with_nanosecond(time.nanosecond().min(999_999_999))?;
    let local = parsed.to_naive_date().ok()?.and_time(time).and_utc().timestamp_micros();
    Some(Written { local, offset: parsed.offset().map(|seconds| i64::from(seconds) * SECOND) })
}
