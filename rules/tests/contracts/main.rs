//! Tests of the readers, the compiler and the comparison of versions, from case files.

mod diff;
mod expected;
mod read;
mod write;
