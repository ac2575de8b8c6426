//! Which schema a message names, and where its body begins.

pub mod framing;
pub mod opener;
