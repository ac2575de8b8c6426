//! Numbers as people type them, read without rounding.

use std::fmt;

/// The JSON number that a YAML number stands for. `007` is none, as people mean it for text.
pub(crate) fn json_number(text: &str) -> Option<serde_json::Number> {
    let (sign, unsigned) = split_sign(text);
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    if !mantissa.bytes().any(|byte| byte.is_ascii_digit()) || mantissa.starts_with('-') {
        return None;
    }
    let zero = if mantissa.starts_with('.') { "0" } else { "" };
    format!("{sign}{zero}{}{exponent}", mantissa.strip_suffix('.').unwrap_or(mantissa)).parse().ok()
}

fn split_sign(text: &str) -> (&str, &str) {
    text.strip_prefix('-').map_or_else(|| ("", text.strip_prefix('+').unwrap_or(text)), |rest| ("-", rest))
}

/// A number in units of a power of ten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scaled {
    /// Rounded down, and held at the ends of `i128` if it lies beyond them.
    pub units: i128,
    /// Nothing was lost in rounding.
    pub exact: bool,
}

/// A decimal number times ten to the power of `scale`. It may have leading zeros and `_` between digits.
pub(crate) fn scaled(text: &str, scale: u8) -> Option<Scaled> {
    let text = text.trim();
    let (sign, unsigned) = split_sign(text);
    let unsigned = if unsigned.starts_with('_') { return None } else { unsigned.replace('_', "") };
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (&*unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let shift = i64::from(exponent) + i64::from(scale) - fraction.len() as i64;
    let (kept, lost) = digits.split_at((digits.len() as i64 + shift.min(0)).max(0) as usize);
    let zeros = std::iter::repeat_n(b'0', shift.clamp(0, 40) as usize);
    let size = kept
        .bytes()
        .chain(zeros)
        .fold(0_i128, |size, digit| size.saturating_mul(10).saturating_add(i128::from(digit - b'0')));
    let exact = lost.bytes().all(|digit| digit == b'0');
    Some(Scaled { units: if sign.is_empty() { size } else { -size - i128::from(!exact) }, exact })
}

/// The shortest plain text of `units` divided by ten to the power of `scale`.
pub(crate) fn unscaled(units: i128, scale: u8) -> String {
    let digits = format!("{:0width$}", units.unsigned_abs(), width = usize::from(scale) + 1);
    let (whole, fraction) = digits.split_at(digits.len() - usize::from(scale));
    let sign = if units < 0 { "-" } else { "" };
    match fraction.trim_end_matches('0') {
        "" => format!("{sign}{whole}"),
        fraction => format!("{sign}{whole}.{fraction}"),
    }
}

/// A whole number that is not negative.
pub(crate) fn parse_count(text: &str) -> Option<u64> {
    // SQL has no larger integer.
    let count = scaled(text, 0).filter(|number| number.exact).and_then(|number| i64::try_from(number.units).ok())?;
    u64::try_from(count).ok()
}

/// A share between none and all, exact to one part in a billion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    pub(crate) billionths: u32,
}

impl Share {
    pub(crate) const ALL: Self = Self { billionths: 1_000_000_000 };

    /// What is left of all without this share.
    pub(crate) fn rest(self) -> Self {
        Self { billionths: Self::ALL.billionths - self.billionths }
    }

    pub fn ratio(self) -> f64 {
        f64::from(self.billionths) / 1e9
    }
}

/// As a percentage, such as `99.9%`.
impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", unscaled(self.billionths.into(), 7))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ShareError {
    #[error("write a share as `99.9%` or `0.999`")]
    Malformed,
    #[error("a share has at most nine decimal places, or seven as a percentage")]
    TooPrecise,
    #[error("a share without `%` is at most 1; add `%` for a percentage")]
    NoPercentSign,
    #[error("a share lies between 0% and 100%")]
    OutOfRange,
}

/// `99.9%` or `0.999`.
pub(crate) fn parse_share(text: &str) -> Result<Share, ShareError> {
    let percent = text.trim().strip_suffix('%');
    let number = scaled(percent.unwrap_or(text), if percent.is_some() { 7 } else { 9 });
    let number = number.ok_or(ShareError::Malformed)?;
    match u32::try_from(number.units).ok().filter(|billionths| *billionths <= Share::ALL.billionths) {
        Some(billionths) if number.exact => Ok(Share { billionths }),
        Some(_) => Err(ShareError::TooPrecise),
        None if percent.is_none() && number.units > 0 => Err(ShareError::NoPercentSign),
        None => Err(ShareError::OutOfRange),
    }
}
