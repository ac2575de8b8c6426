//! `stipule adopt`: saves the learned contracts of a running server as files.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use stipule_monitor::text::one_line;

use super::client::Server;
use crate::output::ExitStatus;
use crate::service::learn::{Adopted, create_file};

/// The server answers once it has loaded the files, which takes as long as starting does.
const TIMEOUT: Duration = Duration::from_mins(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// The topics whose learned contracts to save
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,
    /// Save the files here [default: the server's contracts folder if it can write there, else the current folder]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    #[command(flatten)]
    server: Server,
}

#[derive(Deserialize)]
struct AdoptionResponse {
    adopted: Vec<Adopted>,
}

pub fn run(Arguments { topics, output, server }: &Arguments) -> anyhow::Result<ExitStatus> {
    const STRANGE: &str = "the server did not answer as stipule does";
    let body = json!({"topics": topics, "text_only": output.is_some()});
    let request = server.request(Method::POST, &["adopt"])?.json(&body).timeout(TIMEOUT);
    let AdoptionResponse { adopted } = server.send(request)?.json().context(STRANGE)?;
    let folder = output.as_deref().unwrap_or(Path::new("."));
    let mut out = std::io::stdout();
    let mut unsaved = Vec::new();
    for Adopted { topic, file_name, text, path, .. } in &adopted {
        let topic = one_line(topic, 300);
        if let Some(path) = path {
            writeln!(out, "{topic}: the server now runs {}", one_line(&path.to_string_lossy(), 1_000))?;
            continue;
        }
        ensure!(Path::new(file_name).file_name() == Some(file_name.as_ref()) && file_name.ends_with(".yaml"), STRANGE);
        let path = folder.join(file_name);
        ensure!(path.symlink_metadata().is_err(), "{} exists already, and was left as it is", path.display());
        unsaved.push((topic, path, text));
    }
    for (topic, path, text) in &unsaved {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        create_file(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        writeln!(out, "{topic}: saved as {}", path.display())?;
    }
    if !unsaved.is_empty() {
        eprintln!("A contract can page once its file is among the server's CONTRACTS. It keeps its history.");
    }
    Ok(ExitStatus::Holds)
}
