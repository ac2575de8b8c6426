//! What operators and relations keep, and its form in a checkpoint.

pub(crate) mod keep;
pub(crate) mod saved;
