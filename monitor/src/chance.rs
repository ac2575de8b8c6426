//! How unlikely a share is.

/// The relative entropy of a share that was seen, from the one that is expected. By Chernoff's bound, `n` messages
/// stray as far with a chance of at most `exp(-n * surprise)`.
pub fn surprise(seen: f64, expected: f64) -> f64 {
    let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
    term(seen, expected) + term(1.0 - seen, 1.0 - expected)
}
