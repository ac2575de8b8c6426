//! The graph of streams and views, which never changes once it is built, and the work on it that needs no state.

pub(crate) mod build;
pub(crate) mod catalog;
pub(crate) mod intake;
pub(crate) mod lane;
pub(crate) mod program;
mod stream;
