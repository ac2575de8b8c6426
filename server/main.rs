//! The `stipule` command.

use std::process::ExitCode;

use stipule_engine::Metered;

#[global_allocator]
static ALLOCATOR: Metered<mimalloc::MiMalloc> = Metered(mimalloc::MiMalloc);

fn main() -> ExitCode {
    stipule::run()
}
