//! What the compiler gives: views, what each is read for, and the rules that they judge.

use std::fmt;

use super::sql::Sql;
use crate::{Alerting, Mistake, Objective, Place, Severity, View};

/// A contract as SQL.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Compiled {
    /// Each reads only those before it, the contract's streams, and what a query rule names.
    pub views: Vec<CompiledView>,
    pub rules: Vec<CompiledRule>,
    pub objectives: Vec<Objective>,
    /// The contracts whose keys it refers to, which must be read from their beginning, each with the rule that does.
    pub references: Vec<(String, String)>,
    /// Newest first, if several are loaded.
    pub versions: Vec<Version>,
    pub mistakes: Vec<Mistake>,
}

/// One of several versions that share a topic's messages.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Version {
    pub version: String,
    pub stream: String,
    /// The views of the `_seq` of the messages that name it, and of those that break a rule of it on their own.
    pub claims: String,
    pub rejects: String,
    /// Counts the decoded messages that it judged.
    pub counter: String,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompiledView {
    /// Within the schema `checks`.
    pub name: String,
    pub sql: String,
    pub role: Role,
    /// What its state means, for a view whose state stays good while the rest of the contract changes.
    pub identity: Option<String>,
    /// Its `now()` is the frontier of the contract's own topic, whatever else it reads.
    pub own_clock: bool,
    /// The rule whose verdict is in doubt when this view cannot evaluate a row.
    pub rule: Option<String>,
    /// What to call it, and where to point, if it cannot be planned.
    pub subject: String,
    pub place: Place,
}

/// What a monitor reads a view for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Only other views read it.
    Step,
    /// The contract's violations by messages, with the columns of `monitor.violations`.
    Violations,
    /// The present violations of one window or query rule, with the same columns.
    Standing,
    /// For each counter: `counter`, `messages`, `first_at`, `last_at` and `newest_event`. A counter is the id of a
    /// rule, or one of [`counters`].
    Totals,
    /// Counts by `counter`, which must be forgotten when its rule changes.
    Counts,
    /// Its part of `monitor.history`, `monitor.traffic` or `monitor.schema_drift`.
    History,
    Traffic,
    Drift,
    /// Its part of `monitor.deprecated_fields`.
    Deprecated,
    /// For each of these objectives: `slo`, and some of `value`, `met`, `checked`, `failed`, `since`, `due_at` (after
    /// which it is breached), `needs_seconds` (how much must have been read) and `detail`.
    Objectives(Vec<String>),
    /// For each objective with a budget and each length of window: `slo`, `seconds`, `checked` and `failed`.
    Budget,
}

/// The counters that every contract has.
pub mod counters {
    pub const DECODED: &str = ":decoded";
    pub(crate) const UNDECODABLE: &str = ":decode";
    pub const TOMBSTONES: &str = ":tombstone";
    pub(crate) const DELETES: &str = ":delete";
    pub const INVALID: &str = ":invalid";
    /// The last message of each partition from before reading began.
    pub const EARLIER: &str = ":earlier";
    /// Not messages: when the contract was first watched.
    pub const START: &str = ":start";
    pub(crate) const VERSION: &str = ":version ";
    /// These add up to all messages.
    pub const MESSAGES: [&str; 4] = [DECODED, UNDECODABLE, TOMBSTONES, DELETES];
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompiledRule {
    pub id: String,
    /// `decode`, `unknown_fields`, the name of a constraint, `row`, `window`, `query`, `distribution` or `json_schema`.
    pub kind: &'static str,
    /// The paths of the fields that it is about.
    pub fields: Vec<String>,
    pub severity: Severity,
    /// The objective that it counts against.
    pub slo: String,
    /// The view that finds its violations, unless it is skipped.
    pub view: Option<String>,
    /// The counters that add up to the messages that it has judged. None for a rule that does not judge messages.
    pub checked: Vec<String>,
    /// Differs exactly when its counts would mean something else.
    pub meaning: String,
    /// Its verdict on a message depends on the messages before it.
    pub looks_back: bool,
    pub(super) promise: String,
    pub(super) alerting: Alerting,
    /// Whether a stated share can take its place.
    pub(super) at_once: bool,
    pub(super) skipped: Option<String>,
}

impl CompiledRule {
    /// The one field that a constraint is on.
    pub fn field(&self) -> Option<&str> {
        match &self.fields[..] {
            [field] if !matches!(self.kind, "row" | "window" | "query") => Some(field),
            _ => None,
        }
    }
}

/// The statements that make its views.
impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let statement = |view: &CompiledView| {
            writeln!(f, "CREATE MATERIALIZED VIEW checks.{} AS\n{};\n", Sql::name(&view.name).piece(), view.sql)
        };
        self.views.iter().try_for_each(statement)
    }
}

/// The statement that makes it. The query may end in a comment, so the semicolon has a line of its own.
impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = if self.sql.contains("--") { "\n;" } else { ";" };
        write!(
            f,
            "CREATE MATERIALIZED VIEW {} AS\n{}{end}",
            Sql::name(&self.name).piece(),
            self.sql.trim().trim_end_matches(';')
        )
    }
}
