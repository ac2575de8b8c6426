//! Sums of doubles without rounding, so that retracting a value leaves no trace of it.

use stipule_decode::record::put_integer;

use crate::state::error::DamagedState;
use crate::state::saved::SavedRecord;

/// Values from here up are summed apart, scaled down, so that no partial sum overflows.
const HUGE: f64 = 1e280;
const SCALE: f64 = 3.402_823_669_209_385e38; // 2^128

/// A sum held as doubles that do not overlap, smallest first (Shewchuk's expansions).
#[derive(Clone, Debug, Default)]
pub(super) struct ExactSum {
    parts: Vec<f64>,
    huge: Vec<f64>,
    /// How many NaNs, positive and negative infinities it holds.
    non_finite: [i64; 3],
}

fn grow(parts: &mut Vec<f64>, mut value: f64) {
    let mut kept = 0;
    for index in 0..parts.len() {
        let sum = value + parts[index];
        let part = parts[index];
        let share = sum - value;
        let lost = (value - (sum - share)) + (part - share);
        if lost != 0.0 {
            parts[kept] = lost;
            kept += 1;
        }
        value = sum;
    }
    parts.truncate(kept);
    if value != 0.0 {
        parts.push(value);
    }
}

/// The nearest double, which depends on the sum alone and not on how it was reached.
fn round(parts: &[f64]) -> f64 {
    let mut rest = parts.iter().rev().copied();
    let mut total = rest.next().unwrap_or(0.0);
    while let Some(part) = rest.next() {
        let sum = total + part;
        let lost = part - (sum - total);
        total = sum;
        if lost != 0.0 {
            // A tie was broken to even, but what lies below may make it no tie.
            let beyond = total + lost * 2.0;
            let tipped = rest.next().is_some_and(|below| (below < 0.0) == (lost < 0.0));
            return if tipped && beyond - total == lost * 2.0 { beyond } else { total };
        }
    }
    total
}

impl ExactSum {
    #[inline]
    pub fn add(&mut self, value: f64, weight: i64) {
        if !value.is_finite() {
            self.non_finite[if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) }] += weight;
            return;
        }
        let (parts, value) =
            if value.abs() < HUGE { (&mut self.parts, value) } else { (&mut self.huge, value / SCALE) };
        let product = value * weight as f64;
        grow(parts, product);
        if weight.abs() != 1 {
            grow(parts, value.mul_add(weight as f64, -product));
        }
    }

    pub fn add_product(&mut self, a: f64, b: f64, weight: i64) {
        let product = a * b;
        self.add(product, weight);
        if product.is_finite() {
            self.add(a.mul_add(b, -product), weight);
        }
    }

    pub fn merge(&mut self, other: &Self, sign: i64) {
        for part in &other.parts {
            grow(&mut self.parts, part * sign as f64);
        }
        for part in &other.huge {
            grow(&mut self.huge, part * sign as f64);
        }
        for (mine, theirs) in self.non_finite.iter_mut().zip(other.non_finite) {
            *mine += theirs * sign;
        }
    }

    pub fn value(&self) -> f64 {
        match self.non_finite {
            [0, 0, 0] if self.huge.is_empty() => round(&self.parts),
            [0, 0, 0] => round(&self.huge) * SCALE + round(&self.parts),
            [0, _, 0] => f64::INFINITY,
            [0, 0, _] => f64::NEG_INFINITY,
            _ => f64::NAN,
        }
    }

    /// `count * products - a * b`, which cancels too much to be computed from rounded sums.
    pub fn centered(count: i64, products: &Self, a: &Self, b: &Self) -> f64 {
        if [products, a, b].iter().any(|sum| !sum.huge.is_empty() || sum.non_finite != [0; 3]) {
            return count as f64 * products.value() - a.value() * b.value();
        }
        let mut total = Self::default();
        for part in &products.parts {
            total.add(*part, count);
        }
        for left in &a.parts {
            for right in &b.parts {
                total.add_product(*left, *right, -1);
            }
        }
        total.value()
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        for parts in [&self.parts, &self.huge] {
            put_integer(parts.len() as i128, out);
            for part in parts.iter() {
                put_integer(part.to_bits(), out);
            }
        }
        for count in &self.non_finite {
            put_integer(*count, out);
        }
    }

    pub fn restore(record: &mut SavedRecord<'_>) -> Result<Self, DamagedState> {
        let mut list = || -> Result<Vec<f64>, DamagedState> {
            (0..record.integer::<usize>()?).map(|_| record.integer().map(f64::from_bits)).collect()
        };
        let parts = list()?;
        let huge = list()?;
        Ok(Self { parts, huge, non_finite: [record.integer()?, record.integer()?, record.integer()?] })
    }
}

#[cfg(test)]
mod tests {
    use super::ExactSum;

    #[test]
    fn retracted_values_leave_no_trace() {
        let mut random = fastrand::Rng::with_seed(1);
        let values: Vec<f64> = (0..2_000).map(|_| (random.f64() - 0.5) * 10_f64.powi(random.i32(-300..309))).collect();
        let mut sum = ExactSum::default();
        sum.add(0.1, 1);
        for value in values.iter().chain(&[f64::MAX, f64::MAX, f64::INFINITY, f64::NAN]) {
            sum.add(*value, 3);
        }
        assert!(sum.value().is_nan());
        for _ in 0..3 {
            for value in [f64::NAN, f64::INFINITY, f64::MAX, f64::MAX].iter().chain(&values) {
                sum.add(*value, -1);
            }
        }
        assert_eq!(sum.value(), 0.1);
    }
}
