//! `stipule sql`: one query, a prompt, or the changes of a view.

use std::io::{BufRead, BufReader, IsTerminal, Write};

use anyhow::{anyhow, bail};
use reqwest::Method;
use rustyline::error::ReadlineError;
use serde_json::{Value, json};
use stipule_monitor::text::one_line;

use super::client::{Server, ServerError};
use crate::api::http::NOTICE_HEADER;
use crate::output::ExitStatus;
use crate::output::answer::{Format, RowPrinter, explain};

#[derive(clap::Args)]
pub struct Arguments {
    /// The query. Without one, queries are read from a prompt, or one from standard input
    query: Option<String>,
    /// Print the rows of the view that QUERY names, and then each change
    #[arg(long, requires = "query")]
    watch: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    server: Server,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitStatus> {
    match &arguments.query {
        Some(view) if arguments.watch => watch(arguments, view)?,
        Some(query) => ask(arguments, query)?,
        None if std::io::stdin().is_terminal() => prompt(arguments)?,
        None => ask(arguments, &std::io::read_to_string(std::io::stdin())?)?,
    }
    Ok(ExitStatus::Holds)
}

fn ask(Arguments { server, format, .. }: &Arguments, query: &str) -> anyhow::Result<()> {
    let request = server.request(Method::POST, &["sql"])?.query(&[("format", "arrow")]).json(&json!({"query": query}));
    let response = server.send(request).map_err(|error| match error.downcast::<ServerError>() {
        Ok(refused) => anyhow!(explain(query, &refused.message, refused.line.zip(refused.column))),
        Err(other) => other,
    })?;
    let notices = response
        .headers()
        .get_all(NOTICE_HEADER)
        .iter()
        .filter_map(|notice| Some(notice.to_str().ok()?.to_owned()))
        .collect();
    let reader = arrow::ipc::reader::StreamReader::try_new_buffered(response, None)?;
    let schema = reader.schema();
    Ok(RowPrinter::new(&schema, reader.collect::<Result<_, _>>()?, notices).print(*format)?)
}

fn prompt(arguments: &Arguments) -> anyhow::Result<()> {
    arguments.server.send(arguments.server.request(Method::GET, &["sql"])?.query(&[("query", "SELECT 1")]))?;
    eprintln!("End a query with a semicolon. SHOW TABLES; lists the views, and Ctrl-D leaves.");
    let mut editor = rustyline::DefaultEditor::new()?;
    let mut query = String::new();
    loop {
        match editor.readline(if query.is_empty() { "stipule> " } else { "      -> " }) {
            Ok(line) if query.is_empty() && matches!(line.trim().trim_end_matches(';'), "\\q" | "quit" | "exit") => {
                return Ok(());
            }
            Ok(line) => {
                query = format!("{query}{}{line}", if query.is_empty() { "" } else { "\n" }).trim_start().into()
            }
            Err(ReadlineError::Interrupted) => query.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        if query.trim_end().ends_with(';') {
            editor.add_history_entry(&query)?;
            if let Err(error) = ask(arguments, &std::mem::take(&mut query)) {
                for line in format!("error: {error:#}").lines() {
                    eprintln!("{}", one_line(line, 2_000));
                }
            }
        }
    }
}

/// The view that is named, alone or in `SELECT * FROM`.
fn view_of(query: &str) -> anyhow::Result<String> {
    match query.trim().trim_end_matches(';').split_whitespace().collect::<Vec<_>>()[..] {
        [view] => Ok(view.replace('"', "")),
        [select, "*", from, view] if select.eq_ignore_ascii_case("select") && from.eq_ignore_ascii_case("from") => {
            Ok(view.replace('"', ""))
        }
        _ => bail!("--watch follows a view by its name; to follow a query, add it to a contract's `views`"),
    }
}

fn watch(Arguments { server, format, .. }: &Arguments, query: &str) -> anyhow::Result<()> {
    let response = server.send(server.request(Method::GET, &["views", &view_of(query)?, "changes"])?)?;
    let mut out = std::io::stdout().lock();
    let mut show = |weight: i64, row: &Value| match format {
        Format::Text => {
            let cell = |(name, value): (&String, &Value)| {
                format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            };
            let cells: Vec<_> = row.as_object().into_iter().flatten().map(cell).collect();
            (0..weight.abs()).try_for_each(|_| {
                writeln!(out, "{} {}", if weight > 0 { '+' } else { '-' }, one_line(&cells.join("  "), 4_000))
            })
        }
        _ => writeln!(out, "{}", json!({"weight": weight, "row": row})),
    };
    for line in BufReader::new(response).lines() {
        let line = line.map_err(|_| anyhow!("the connection to the server was lost"))?;
        let Some(event) = line.strip_prefix("data:").map(serde_json::from_str::<Value>).transpose()? else { continue };
        if let Some(message) = event["error"]["message"].as_str() {
            bail!("{message}");
        }
        for row in event["rows"].as_array().into_iter().flatten() {
            show(1, row)?;
        }
        for change in event["changes"].as_array().into_iter().flatten() {
            show(change["weight"].as_i64().unwrap_or(0), &change["row"])?;
        }
    }
    bail!("the server has stopped")
}
