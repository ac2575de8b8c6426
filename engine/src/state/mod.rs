//! What operators and relations keep, where it goes when it is large, and its form in a checkpoint.

pub(crate) mod attachment;
pub(crate) mod chunk;
pub(crate) mod error;
pub(crate) mod journal;
pub(crate) mod keep;
pub(crate) mod keys;
pub(crate) mod pack;
pub(crate) mod runs;
pub(crate) mod saved;
pub(crate) mod storage;
