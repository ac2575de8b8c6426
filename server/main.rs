//! The `stipule` command.

mod alerts;
mod config;
mod registry;
mod standing;

fn main() {}
