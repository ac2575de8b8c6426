//! The `stipule` command.

mod standing;

fn main() {}
