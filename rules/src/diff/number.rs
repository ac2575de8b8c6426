//! Numbers of any size and precision, compared exactly.

use std::cmp::Ordering;

/// The value is `0.digits` times ten to the power of `magnitude`.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Number {
    sign: i8,
    magnitude: i64,
    /// With no zero at either end.
    digits: String,
}

impl Number {
    /// Reads a JSON number.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = format!("{whole}{fraction}");
        let significant = all.trim_start_matches('0');
        let magnitude = i64::from(exponent.parse::<i32>().ok()?) + significant.len() as i64 - fraction.len() as i64;
        let sign = if mantissa.starts_with('-') { -1 } else { 1 };
        all.bytes().all(|byte| byte.is_ascii_digit()).then(|| match significant.trim_end_matches('0') {
            "" => Self::default(),
            digits => Self { sign, magnitude, digits: digits.to_owned() },
        })
    }

    /// False also where the numbers are too long to tell.
    pub fn is_multiple_of(&self, step: &Self) -> bool {
        let last_place = |number: &Self| number.magnitude - number.digits.len() as i64;
        let remainder = || {
            let shift = 10_u128.checked_pow(u32::try_from(last_place(self) - last_place(step)).ok()?)?;
            self.digits.parse::<u128>().ok()?.checked_mul(shift)?.checked_rem(step.digits.parse().ok()?)
        };
        self == step || remainder() == Some(0)
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let size = (self.magnitude, &self.digits).cmp(&(other.magnitude, &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { size.reverse() } else { size })
    }
}
