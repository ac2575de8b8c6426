//! Tests of the whole engine, from JSON messages to the rows of views.

mod decode;
mod errors;
mod property;
mod rig;
mod transcript;
