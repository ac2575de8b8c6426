//! How far apart two values are, in units of what chance alone would do.

/// Besides chance, a count is taken to vary by 5%, which is half as much in its square root.
const COUNT_NOISE: f64 = 0.025;
const DAY_NOISE: f64 = 0.04;
/// The same for the angle of a share, and the noise of a delay in its logarithm.
const SHARE_NOISE: f64 = 0.02;
const DELAY_NOISE: f64 = 0.17;
/// Delays are compared after adding this many seconds, so that short ones are all alike.
const SHORT_DELAY: f64 = 600.0;

#[derive(Clone, Copy, Debug)]
pub enum Scale {
    /// A count, or a sum to which each message adds about `each`. Its square root varies by at least `noise` of itself.
    Total {
        each: f64,
        noise: f64,
    },
    /// A share of this many messages.
    Share {
        of: f64,
    },
    Delay,
    /// Any other number, which varies by about `spread`.
    Number {
        spread: f64,
    },
}

impl Scale {
    pub const COUNT: Self = Self::total(1.0);

    pub const fn total(each: f64) -> Self {
        Self::Total { each, noise: COUNT_NOISE }
    }

    /// For counts of whole days that have varied by this share of their square root.
    pub fn of_days(variation: f64) -> Self {
        Self::Total { each: 1.0, noise: variation.max(DAY_NOISE) }
    }

    /// The value on a scale on which chance is about as large everywhere.
    pub fn even(self, value: f64) -> f64 {
        match self {
            Self::Total { each, .. } => (value / each).abs().sqrt().copysign(value),
            // That all of a few are NULL says less than the angle of 100% would.
            Self::Share { of } => (value.clamp(0.0, 1.0) * of / (of + 1.0)).sqrt().asin(),
            Self::Delay => (SHORT_DELAY + value.max(0.0)).ln(),
            Self::Number { .. } => value,
        }
    }

    pub fn value(self, even: f64) -> f64 {
        match self {
            Self::Total { each, .. } => even * even.abs() * each,
            Self::Share { of } => {
                (even.clamp(0.0, std::f64::consts::FRAC_PI_2).sin().powi(2) * (of + 1.0) / of).min(1.0)
            }
            Self::Delay => (even.exp() - SHORT_DELAY).max(0.0),
            Self::Number { .. } => even,
        }
    }

    /// The size of chance at a place on the even scale.
    pub fn unit(self, even: f64) -> f64 {
        match self {
            Self::Total { noise, .. } => (0.25 + (noise * even).powi(2)).sqrt(),
            Self::Share { of } => (0.25 / of.max(1.0) + SHARE_NOISE.powi(2)).sqrt(),
            Self::Delay => DELAY_NOISE,
            Self::Number { spread } => spread.max(0.01 * even.abs()).max(1e-9),
        }
    }

    /// A total changes its level by a factor, and all else by a step.
    pub fn is_total(self) -> bool {
        matches!(self, Self::Total { .. })
    }
}
