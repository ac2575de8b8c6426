//! Runs the files under `cases/`, straight through and again with a restart from a checkpoint after every step.
//!
//! A file is a transcript: commands, whose further lines are indented, each followed by what it prints after `> `.
//! With `STIPULE_REWRITE=1` the files are rewritten to what was printed. `STIPULE_CASE=NAME` runs one file.
//! Times are seconds since 1970, and `1970-01-01T` is left out of what is printed.
//!
//! | Command | |
//! |---|---|
//! | `case TITLE` | starts anew, with nothing declared |
//! | `limits JSON`, `last-instant TIME` | |
//! | `stream NAME: COLUMNS`, `view NAME: SQL` | declares it, or replaces the one of that name |
//! | `start`, `reload` | prints the views that are refused, or those that lost their state |
//! | `restore FILE` | as `reload`, but from that checkpoint |
//! | `refuse SQL` | prints why it cannot be a view |
//! | `send STREAM TIME` | one batch, of the messages on its further lines |
//! | `flood STREAM TIME COUNT` | that many messages, with `$` in the further line replaced by a running number |
//! | `clock TIME [STREAM]`, `end` | |
//! | `show VIEW...` | prints their rows, sorted, and their errors |
//! | `state VIEW...` | prints whether they only append, what is unbounded, and about how much their operators hold |
//! | `query SQL` | prints the answer of an ad-hoc query |

use std::path::{Path, PathBuf};

use stipule_decode::Micros;

use super::rig::{Rig, SECOND, on_deep_stack, stream, texts, view};
use crate::{Name, SqlError, ViewStatus};

#[derive(Default)]
struct Run {
    rig: Rig,
    flooded: usize,
}

fn time(seconds: &str) -> Micros {
    (seconds.parse::<f64>().unwrap() * SECOND as f64).round() as Micros
}

fn replace<T>(all: &mut Vec<T>, new: T, same: impl Fn(&T) -> bool) {
    match all.iter().position(same) {
        Some(place) => all[place] = new,
        None => all.push(new),
    }
}

fn refusal(error: Option<SqlError>) -> String {
    let place = error.as_ref().and_then(|error| error.position).map(|(line, column)| format!(" at {line}:{column}"));
    error.map_or("it reads a refused view".into(), |error| format!("{error}{}", place.unwrap_or_default()))
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/cases")
}

fn rewrites() -> bool {
    std::env::var_os("STIPULE_REWRITE").is_some()
}

impl Run {
    fn command(&mut self, word: &str, rest: &str) -> Vec<String> {
        let (head, body) = rest.split_once('\n').unwrap_or((rest, ""));
        let arguments: Vec<_> = head.split_whitespace().collect();
        let rig = &mut self.rig;
        let (name, definition) = rest.split_once(':').unwrap_or_default();
        match word {
            "case" => *self = Self::default(),
            "limits" => rig.limits = serde_json::from_str(rest).unwrap(),
            "last-instant" => rig.last_instant = Some(time(rest)),
            "stream" => replace(&mut rig.streams, stream(name, definition), |old| old.name == name),
            "view" => replace(&mut rig.views, view(name, definition.trim()), |old| old.name.name == name),
            "start" => {
                let refused = rig.start().into_iter();
                return refused.map(|(at, error)| format!("{}: {}", rig.views[at].name, refusal(error))).collect();
            }
            "reload" | "restore" => {
                let lost = if word == "reload" { rig.restart() } else { rig.restart_from(&folder().join(rest)) };
                return lost.iter().map(|name| format!("{name} starts anew")).collect();
            }
            "refuse" => {
                rig.views.push(view("refused", rest));
                let (_, mut refused) = rig.build();
                rig.views.pop();
                return vec![refused.pop().map_or("IT WAS ACCEPTED".into(), |(_, error)| refusal(error))];
            }
            "send" => rig.send(arguments[0], &body.lines().map(|line| (time(arguments[1]), line)).collect::<Vec<_>>()),
            "flood" => {
                let first = self.flooded;
                self.flooded += arguments[2].parse::<usize>().unwrap();
                let message = |number: usize| (time(arguments[1]), body.replace('$', &number.to_string()));
                let messages: Vec<_> = (first..self.flooded).map(message).collect();
                for batch in messages.chunks(1_000) {
                    rig.send(arguments[0], batch);
                }
            }
            "clock" => rig.advance(arguments.get(1).copied(), time(arguments[0])),
            "end" => rig.engine().end(),
            "show" => return arguments.iter().flat_map(|name| self.show(name)).collect(),
            "state" => return arguments.iter().map(|name| self.state(name)).collect(),
            "query" => return self.query(rest),
            other => panic!("there is no command `{other}`"),
        }
        Vec::new()
    }

    fn show(&mut self, name: &str) -> Vec<String> {
        let snapshot = self.rig.engine().snapshot();
        let Some(view) = snapshot.find(&Name::new("public", name)) else { return vec![format!("{name} is missing")] };
        let mut lines: Vec<_> = texts(&view.rows().unwrap()).iter().map(|row| row.join(" | ")).collect();
        assert_eq!(lines.len(), view.row_count(), "the row count of {name}");
        lines.sort();
        if lines.is_empty() {
            lines.push("no rows".into());
        }
        if let (count, Some(last)) = view.errors() {
            lines.push(format!("{count} left out: {last}"));
        }
        if let ViewStatus::Failed(reason) = view.status() {
            lines = vec![format!("failed: {reason}")];
        }
        lines.iter().map(|line| format!("{name}: {line}")).collect()
    }

    fn state(&mut self, name: &str) -> String {
        let snapshot = self.rig.engine().snapshot();
        let Some(view) = snapshot.find(&Name::new("public", name)) else { return format!("{name} is missing") };
        let held = match view.frozen().node_bytes.iter().sum::<usize>() + view.frozen().disk_bytes as usize {
            0 => "nothing",
            1..50_000 => "little",
            _ => "much",
        };
        let changes = if view.only_appends() { "appends" } else { "retracts" };
        let grows = view.unbounded().map(|what| format!(", unbounded: {what}")).unwrap_or_default();
        format!("{name}: {changes}, holds {held}{grows}")
    }

    fn query(&mut self, sql: &str) -> Vec<String> {
        match self.rig.query(sql) {
            Err(error) => vec![format!("error: {}", refusal(Some(error)))],
            Ok(answer) => {
                // The bytes of state in EXPLAIN depend on the platform.
                let cells = if sql.starts_with("EXPLAIN") { 1 } else { usize::MAX };
                let rows = texts(&answer.batches).into_iter().map(|row| row[..cells.min(row.len())].join(" | "));
                rows.chain(answer.notices.iter().map(|notice| format!("notice: {notice}"))).collect()
            }
        }
    }
}

/// The transcript that these commands give.
fn run(transcript: &str, restarts: bool) -> String {
    let mut run = Run::default();
    let mut out = String::new();
    let mut lines = transcript.lines().filter(|line| !line.starts_with('>')).peekable();
    while let Some(line) = lines.next() {
        let further = std::iter::from_fn(|| lines.next_if(|line| line.starts_with("  ")));
        let command: Vec<_> = [line].into_iter().chain(further).collect();
        out.extend(command.iter().flat_map(|line| [*line, "\n"]));
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let command = command.iter().map(|line| line.trim()).collect::<Vec<_>>().join("\n");
        let (word, rest) = command.split_once(char::is_whitespace).unwrap_or((&command, ""));
        for printed in run.command(word, rest).join("\n").lines() {
            out += &format!("> {}\n", printed.replace("1970-01-01T", "").trim_end());
        }
        // A view that has failed starts anew when restored, so a restart would show.
        if restarts && run.rig.has_started() && matches!(word, "send" | "flood" | "clock") {
            let snapshot = run.rig.engine().snapshot();
            if snapshot.relations().all(|relation| *relation.status() == ViewStatus::Running) {
                assert_eq!(run.rig.restart(), [], "after `{line}`");
            }
        }
    }
    out
}

fn first_difference(expected: &str, printed: &str) -> Option<String> {
    let lines = |text: &str| text.lines().chain(["the end"]).map(str::to_owned).collect::<Vec<_>>();
    let differs = (1..).zip(lines(expected).into_iter().zip(lines(printed))).find(|(_, (a, b))| a != b);
    differs.map(|(line, (expected, printed))| format!("{line}\n  expected {expected}\n  printed  {printed}"))
}

fn run_all(restarts: bool) {
    let only = std::env::var("STIPULE_CASE").ok();
    let paths = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "txt"));
    let paths: Vec<_> =
        paths.filter(|path| only.as_ref().is_none_or(|only| path.file_stem().unwrap() == &**only)).collect();
    let check = |path: &PathBuf| {
        let expected = std::fs::read_to_string(path).unwrap();
        let printed = run(&expected, restarts);
        if !restarts && rewrites() {
            std::fs::write(path, printed).unwrap();
            return None;
        }
        first_difference(&expected, &printed).map(|difference| format!("{}:{difference}", path.display()))
    };
    let differences: Vec<_> = paths.iter().filter_map(check).collect();
    assert!(!paths.is_empty() && differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn straight_through() {
    on_deep_stack(|| run_all(false));
}

#[test]
fn across_checkpoints() {
    on_deep_stack(|| run_all(true));
}
