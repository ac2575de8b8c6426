//! Tests of the readers, the compiler and the comparison of versions, from case files.

mod diff;
mod expected;
mod flink;
mod identity;
mod read;
mod write;
