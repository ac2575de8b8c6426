//! `stipule completions` and `stipule man`: what is made from the command line's own description.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;

use super::Cli;
use crate::output::ExitStatus;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell to write the script for
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct Man {
    /// Where to write stipule.1 and a page for each command, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn completions(arguments: &Completions) -> anyhow::Result<ExitStatus> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "stipule", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitStatus::Holds)
}

pub fn man(Man { folder }: &Man) -> anyhow::Result<ExitStatus> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(ExitStatus::Holds)
}
