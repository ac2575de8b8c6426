//! The `stipule` command.

mod alerts;
mod config;
mod standing;

fn main() {}
