//! Numbers, read exactly.

const POWERS: [u64; 20] = {
    let mut powers = [1; 20];
    let mut exponent = 1;
    while exponent < 20 {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// A number of at most 18 digits and no exponent, which is nearly every number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Short {
    /// All its digits, with its sign.
    pub digits: i64,
    /// How many of them follow the point.
    pub places: usize,
}

impl Short {
    /// Reads one at `start`, and says where it ends. `None` if something else is there, or little follows it.
    #[inline(always)]
    pub fn read(bytes: &[u8], start: usize) -> Option<(Self, usize)> {
        let ahead: &[u8; 32] = bytes.get(start..)?.first_chunk()?;
        // A branch, so that the digits are loaded without waiting for the sign.
        if ahead[0] == b'-' {
            std::hint::cold_path();
            let (number, length) = Self::unsigned(ahead[1..].first_chunk()?)?;
            return Some((Self { digits: -number.digits, ..number }, start + 1 + length));
        }
        let (number, length) = Self::unsigned(ahead.first_chunk()?)?;
        Some((number, start + length))
    }

    /// Like [`Self::read`], and quicker for one such as `19.99`, whose digits and point fill less than a word.
    #[inline(always)]
    pub fn read_pointed<const LENGTH: usize>(text: &[u8; LENGTH]) -> Option<(Self, usize)> {
        let (word, others) = digits_of(text.first_chunk()?);
        let [point, end] = [others, others & others.wrapping_sub(1)].map(|bits| bits.trailing_zeros() as usize / 8);
        let has_zero_ahead = text[0] == b'0' && point > 1;
        if end == 8
            || point == 0
            || end == point + 1
            || text[point] != b'.'
            || text[end] | 0x20 == b'e'
            || has_zero_ahead
        {
            return Self::read(text, 0);
        }
        // The digits before the point move up into its place.
        let before = (1 << (8 * point)) - 1;
        let joined = (word & before) << 8 | word & !before << 8;
        Some((Self { digits: value_of(joined << (64 - 8 * end)).cast_signed(), places: end - point - 1 }, end))
    }

    #[inline(always)]
    fn unsigned(bytes: &[u8; 31]) -> Option<(Self, usize)> {
        let (mut digits, mut end) = add_digits(bytes, 0, 0)?;
        let whole = end;
        if whole == 0 || (bytes[0] == b'0' && whole > 1) {
            return None;
        }
        let mut places = 0;
        if *bytes.get(end)? == b'.' {
            let point = end + 1;
            (digits, end) = add_digits(bytes, point, digits)?;
            places = end - point;
            if places == 0 {
                return None;
            }
        }
        if whole + places > 18 || *bytes.get(end)? | 0x20 == b'e' {
            return None;
        }
        Some((Self { digits: digits.cast_signed(), places }, end))
    }

    /// From a big-endian integer in two's complement, if that has at most 64 bits.
    #[inline(always)]
    pub fn from_bytes(bytes: &[u8], places: i32) -> Option<Self> {
        let (first, rest) = bytes.split_first().filter(|(_, rest)| rest.len() < 8)?;
        let digits = rest.iter().fold(i64::from(first.cast_signed()), |value, &byte| value << 8 | i64::from(byte));
        Some(Self { digits, places: places.try_into().ok()? })
    }

    #[inline(always)]
    pub fn whole(self) -> Option<i64> {
        (self.places == 0).then_some(self.digits)
    }

    /// Times ten to the `scale`, unless that needs a closer look or its magnitude reaches `bound`.
    #[inline(always)]
    pub fn scaled(self, scale: u8, bound: u128) -> Option<i128> {
        let power = POWERS.get(usize::from(scale).checked_sub(self.places)?)?;
        let magnitude = Some(u128::from(self.digits.unsigned_abs()) * u128::from(*power)).filter(|it| *it < bound)?;
        if self.digits < 0 {
            std::hint::cold_path();
            return Some(-magnitude.cast_signed());
        }
        Some(magnitude.cast_signed())
    }

    /// One division rounds correctly when both of its operands are exact.
    #[inline(always)]
    pub fn to_double(self) -> Option<f64> {
        let power = POWERS.get(self.places)?.cast_signed();
        (self.digits.unsigned_abs() < 1 << 53).then(|| self.digits as f64 / power as f64)
    }
}

/// Each byte as the value of a digit, and the top bit of each that is none. Past one that is not ASCII, more may be set.
#[inline(always)]
fn digits_of(bytes: &[u8; 8]) -> (u64, u64) {
    let word = u64::from_le_bytes(*bytes) ^ 0x3030_3030_3030_3030;
    (word, (word.wrapping_add(0x7676_7676_7676_7676) | word) & 0x8080_8080_8080_8080)
}

/// The number of eight digits, one in each byte, the first in the lowest.
#[inline(always)]
fn value_of(word: u64) -> u64 {
    let pairs = (word.wrapping_mul(2561) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(6_553_601) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(42_949_672_960_001) >> 32
}

/// Appends the digits at `at` to `value`, eight at a time with no branch on their count. It wraps past 19 digits.
#[inline(always)]
fn add_digits(bytes: &[u8; 31], mut at: usize, mut value: u64) -> Option<(u64, usize)> {
    loop {
        let (word, others) = digits_of(bytes.get(at..)?.first_chunk()?);
        let count = others.trailing_zeros() as usize / 8;
        if count == 0 {
            return Some((value, at));
        }
        value = value.wrapping_mul(POWERS[count]).wrapping_add(value_of(word << (64 - 8 * count)));
        at += count;
        if count < 8 {
            return Some((value, at));
        }
    }
}

/// Any number: `digits` times ten to the `exponent`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exact {
    negative: bool,
    /// The first 38 significant digits.
    digits: u128,
    exponent: i64,
    /// The digits that it needs before the point, and after it.
    pub whole: u64,
    pub fraction: u64,
}

impl Exact {
    /// Reads digits with an optional sign, point and exponent. It allows more than JSON does: `+1`, `007` and `.5`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (negative, text) = split_sign(text);
        let (mantissa, exponent) = match text.iter().position(|byte| byte | 0x20 == b'e') {
            Some(at) => (&text[..at], parse_exponent(&text[at + 1..])?),
            None => (text, 0),
        };
        let (whole, fraction) = match mantissa.iter().position(|&byte| byte == b'.') {
            Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
            None => (mantissa, &[][..]),
        };
        if whole.len() + fraction.len() == 0 {
            return None;
        }
        let mut digits = 0_u128;
        let mut count = 0_i64;
        let mut last_nonzero = 0;
        for byte in whole.iter().chain(fraction) {
            let digit = byte.checked_sub(b'0').filter(|digit| *digit < 10)?;
            count += i64::from(count > 0 || digit > 0);
            if count <= 38 {
                digits = digits * 10 + u128::from(digit);
            }
            if digit > 0 {
                last_nonzero = count;
            }
        }
        let point = if count == 0 { 0 } else { count + exponent - fraction.len() as i64 };
        let whole = point.max(0).unsigned_abs();
        let fraction = (last_nonzero - point).max(0).unsigned_abs();
        Some(Self { negative, digits, exponent: point - count.min(38), whole, fraction })
    }

    /// Times ten to the `scale` and rounded down, if that has at most 38 digits.
    pub fn floor(self, scale: i32) -> Option<i128> {
        let shift = self.exponent + i64::from(scale);
        let power = u32::try_from(shift.unsigned_abs()).ok().and_then(|shift| 10_u128.checked_pow(shift));
        let magnitude = match (shift >= 0, power) {
            (true, _) => self.digits.checked_mul(power?).filter(|value| *value < 10_u128.pow(38))?,
            (false, Some(power)) => self.digits / power,
            (false, None) => 0,
        };
        let lost = self.fraction > scale.max(0).unsigned_abs().into()
            || shift < 0 && power.map_or(self.digits, |power| self.digits % power) > 0;
        let magnitude = magnitude.cast_signed();
        Some(if self.negative { -magnitude - i128::from(lost) } else { magnitude })
    }

    /// Times ten to the `scale`, if that is whole and has at most 38 digits.
    pub fn scaled(self, scale: u8) -> Option<i128> {
        if self.fraction > scale.into() { None } else { self.floor(scale.into()) }
    }
}

impl From<i64> for Exact {
    fn from(value: i64) -> Self {
        let whole = value.unsigned_abs().checked_ilog10().map_or(0, |log| u64::from(log) + 1);
        Self { negative: value < 0, digits: value.unsigned_abs().into(), exponent: 0, whole, fraction: 0 }
    }
}

/// A double times ten to the `scale`, if it is the double nearest to a number of that scale and at most 15 digits.
#[inline(always)]
pub(crate) fn scale_double(value: f64, scale: u8) -> Option<i128> {
    let power = *POWERS.get(usize::from(scale))? as f64;
    let scaled = (value * power + 0.5_f64.copysign(value)) as i64;
    (scaled.unsigned_abs() < POWERS[15] && scaled as f64 / power == value).then_some(scaled.into())
}

/// A big-endian integer in two's complement, with `scale` digits after the point, in JSON's notation. One that is far
/// past any decimal type is only given as its order of magnitude.
pub(crate) fn decimal_text(bytes: &[u8], scale: i32) -> String {
    let negative = bytes.first().is_some_and(|byte| *byte >= 0x80);
    let (sign, fill) = if negative { ("-", 0xff) } else { ("", 0) };
    let padding = bytes.iter().take_while(|&&byte| byte == fill).count().saturating_sub(1);
    let mut magnitude: Vec<u8> = bytes[padding..].iter().map(|byte| byte ^ fill).collect();
    if magnitude.len() > 64 {
        return format!("{sign}1e{}", (magnitude.len() * 12 / 5).max(100 + scale.max(0) as usize));
    }
    if negative {
        for byte in magnitude.iter_mut().rev() {
            *byte = byte.wrapping_add(1);
            if *byte != 0 {
                break;
            }
        }
    }
    let mut digits = Vec::new();
    while digits.is_empty() || magnitude.iter().any(|&byte| byte != 0) {
        let remainder = magnitude.iter_mut().fold(0, |carry, byte| {
            let value = carry * 256 + u16::from(*byte);
            *byte = (value / 10) as u8;
            value % 10
        });
        digits.push(char::from(b'0' + remainder as u8));
    }
    let digits: String = digits.into_iter().rev().collect();
    match usize::try_from(scale) {
        Ok(0) => format!("{sign}{digits}"),
        Ok(scale @ ..=76) => {
            let digits = format!("{digits:0>width$}", width = scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{sign}{digits}e{}", -i64::from(scale)),
    }
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// Holds an absurd exponent at a size that is still past the length of any message.
fn parse_exponent(text: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let value = digits.iter().fold(0, |value: i64, digit| (value * 10 + i64::from(digit - b'0')).min(1 << 40));
    Some(if negative { -value } else { value })
}
