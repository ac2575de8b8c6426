//! What operators and relations keep, where it goes when it is large, and its form in a checkpoint.

pub(crate) mod keep;
pub(crate) mod keys;
pub(crate) mod saved;
pub(crate) mod storage;
