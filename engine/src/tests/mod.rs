//! Tests of the whole engine, from JSON messages to the rows of views.

mod rig;
mod transcript;
