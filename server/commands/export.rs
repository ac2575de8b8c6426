//! `stipule compile --target`: contracts written for other systems.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use stipule_rules::{Contract, Target};

use crate::monitor::Definitions;
use crate::text::one_line;

/// Prints each contract, or writes it to a file of its own in `folder`.
pub fn export(definitions: &Definitions, target: Target, folder: Option<&Path>) -> anyhow::Result<()> {
    let (contracts, extension) = (&definitions.contracts, target.extension());
    let separator = match extension.rsplit('.').next() {
        Some("yaml" | "yml") => Some("---\n"),
        Some("sql" | "md") => Some("\n"),
        _ => None,
    };
    ensure!(!contracts.is_empty(), "these files hold only views, and no contract");
    ensure!(
        folder.is_some() || separator.is_some() || contracts.len() == 1,
        "{} holds one contract in a file, and there are {}; name one, or give --output FOLDER",
        target.name(),
        contracts.len()
    );
    let sources: Vec<_> = definitions.files.iter().filter_map(|file| file.canonicalize().ok()).collect();
    for (index, contract) in contracts.iter().enumerate() {
        let text = written(contract, target);
        let Some(folder) = folder else {
            write!(std::io::stdout(), "{}{text}", separator.filter(|_| index > 0).unwrap_or_default())?;
            continue;
        };
        let has_namesake = contracts.iter().filter(|other| other.name == contract.name).count() > 1;
        let version = contract.version.as_ref().filter(|_| has_namesake).map(|version| format!("-{version}"));
        let name = format!("{}{}.{extension}", contract.name, version.unwrap_or_default());
        let path = folder.join(name.replace(['/', '\\'], "_"));
        let is_source = path.canonicalize().is_ok_and(|path| sources.contains(&path));
        ensure!(!is_source, "{} is one of the files that were read; give another --output", path.display());
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The contract's text for a target. What that cannot express goes to standard error.
pub fn written(contract: &Contract, target: Target) -> String {
    let written = stipule_rules::write(contract, target);
    if !written.left_out.is_empty() {
        eprintln!("{}: {} cannot express:", one_line(&contract.name, 300), target.name());
        written.left_out.iter().for_each(|line| eprintln!("  {}", one_line(line, 300)));
    }
    written.text
}
