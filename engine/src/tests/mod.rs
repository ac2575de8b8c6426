//! Tests of the whole engine, from JSON messages to the rows of views.

mod decode;
mod errors;
mod history;
mod lanes;
mod property;
pub mod rig;
mod transcript;
