//! The `stipule` command.

mod access;
mod alerts;
mod answer;
mod client;
mod commands;
mod config;
mod crypto;
mod enforce;
mod http;
mod inputs;
mod kafka;
mod monitor;
mod postgres;
mod registry;
mod report;
mod service;
mod standing;
mod table;
mod text;
mod time;
mod virtual_clock;

use std::process::ExitCode;

use clap::Parser;
use stipule_engine::Metered;

#[global_allocator]
static ALLOCATOR: Metered<mimalloc::MiMalloc> = Metered(mimalloc::MiMalloc);

fn main() -> ExitCode {
    service::work_if_asked();
    let cli = commands::Cli::parse();
    // Contracts and plans are walked by recursion, which the main thread's stack may be too small for.
    let command = std::thread::Builder::new().stack_size(stipule_engine::STACK_BYTES).spawn(|| cli.run());
    command.ok().and_then(|command| command.join().ok()).unwrap_or(commands::Verdict::Unjudged).into()
}
