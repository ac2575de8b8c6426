//! Compiles a contract to SQL: a view for each rule, counts of what those find, and a view for each objective.
//!
//! All of them live in the schema `checks`. A rule's view is named `CONTRACT/RULE`, and the others `CONTRACT:WHAT`.

mod check;
mod constraints;
mod counts;
mod findings;
mod flink;
mod judge;
mod levels;
mod mistakes;
mod named;
mod objectives;
mod references;
mod rows;
mod shares;
mod sql;
mod standing;
mod unique;
mod versions;
mod walk;

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

pub use flink::FlinkJob;
use sql::{Sql, sql};

use crate::{Alerting, Contract, Mistake, Objective, Place, Severity};

/// What a run can know, which decides what is judged and over what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Horizon {
    /// Shares, window rules, `unique` and `references` are judged over all that is read, and not over windows.
    pub whole_input: bool,
    pub has_clock: bool,
    /// Messages come with Kafka's timestamps.
    pub has_kafka: bool,
}

/// That of a topic which is read as it is written.
impl Default for Horizon {
    fn default() -> Self {
        Self { whole_input: false, has_clock: true, has_kafka: true }
    }
}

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
    promise: String,
    alerting: Alerting,
    /// Whether a stated share can take its place.
    at_once: bool,
    skipped: Option<String>,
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

/// `loaded` are the contracts whose topics are read too, which `references` can name, and among which may be older
/// versions of this one.
pub fn compile(contract: &Contract, loaded: &[&Contract], horizon: Horizon) -> Compiled {
    let mut olders: Vec<_> = loaded
        .iter()
        .filter(|other| other.name == contract.name && other.version_order() < contract.version_order())
        .collect();
    olders.sort_by_key(|older| std::cmp::Reverse(older.version_order()));
    let olders: Vec<_> = olders.into_iter().map(|older| older.as_older_version()).collect();
    let mut compiler = Compiler::new(contract, loaded, horizon);
    compiler.rules();
    compiler.older_versions(&olders);
    compiler.objectives_of_rules();
    compiler.null_rates();
    compiler.latency();
    compiler.counts(&olders);
    compiler.deprecated_fields(&olders);
    compiler.share_views();
    compiler.freshness();
    compiler.volume();
    compiler.remaining_objectives();
    compiler.find_mistakes();
    compiler.out.rules.shrink_to_fit();
    compiler.out.objectives.shrink_to_fit();
    compiler.out
}

struct Compiler<'a> {
    contract: &'a Contract,
    loaded: &'a [&'a Contract],
    horizon: Horizon,
    /// It is an older version, of which only the rules on messages are wanted.
    only_messages: bool,
    overrides: HashMap<&'a str, &'a Alerting>,
    out: Compiled,
    /// The views whose violations are found as a message is read, and those that wait for another topic.
    at_once: Vec<Sql>,
    late: Vec<Sql>,
    /// Queries for the messages that some further counter counts.
    marks: Vec<Sql>,
    shares: Vec<shares::ShareOf>,
}

/// The name of a metadata column in `messages.CONTRACT`: its own, unless a field has taken that.
fn metadata(contract: &Contract, name: &str) -> Sql {
    let mut name = name.to_owned();
    while contract.fields.iter().any(|field| field.name == name) {
        name.insert(0, '_');
    }
    Sql::name(&name)
}

/// The longest of some round lengths, all of which divide a day, that is at most this share of a window.
fn slice_of(window: Duration, parts: u64) -> Duration {
    let lengths = [3_600, 1_800, 900, 600, 300, 120, 60, 30, 15, 10, 5, 2];
    Duration::from_secs(lengths.into_iter().find(|length| length * parts <= window.as_secs()).unwrap_or(1))
}

/// Whether `time` lies in the last `window`, which is rounded up to whole slices.
fn within(time: &Sql, window: Duration, slice: Duration) -> Sql {
    sql!("date_bin({}, {}) > now() - {}", Sql::interval(slice), time, Sql::interval(window + slice))
}

impl<'a> Compiler<'a> {
    fn new(contract: &'a Contract, loaded: &'a [&'a Contract], horizon: Horizon) -> Self {
        let overrides = contract.overrides.iter().map(|(id, alerting, _)| (id.as_str(), alerting)).collect();
        let (out, at_once, late, marks, shares) = Default::default();
        Self { contract, loaded, horizon, only_messages: false, overrides, out, at_once, late, marks, shares }
    }

    fn rules(&mut self) {
        self.findings();
        self.constraints();
        self.contract.rules.iter().for_each(|rule| self.rule(rule));
    }

    fn metadata(&self, name: &str) -> Sql {
        metadata(self.contract, name)
    }

    fn messages(&self) -> Sql {
        sql!("messages.{}", Sql::name(&self.contract.name))
    }

    fn findings_relation(&self) -> Sql {
        sql!("findings.{}", Sql::name(&self.contract.name))
    }

    /// A reference to the view `CONTRACT` + `suffix`.
    fn named(&self, suffix: &str) -> Sql {
        sql!("checks.{}", Sql::name(&format!("{}{suffix}", self.contract.name)))
    }

    /// Adds the view `CONTRACT` + `suffix`, and gives it to be adjusted.
    fn view(&mut self, suffix: &str, role: Role, query: Sql) -> &mut CompiledView {
        let (name, place) = (format!("{}{suffix}", self.contract.name), self.contract.place.clone());
        let subject = format!("the view `{name}`");
        self.out.views.push(CompiledView {
            name,
            sql: query.into_text(),
            role,
            identity: None,
            own_clock: false,
            rule: None,
            subject,
            place,
        });
        let last = self.out.views.len() - 1;
        &mut self.out.views[last]
    }

    /// Adds one of the views of a rule.
    fn view_of_rule(&mut self, rule: &str, place: &Place, suffix: &str, role: Role, query: Sql) -> &mut CompiledView {
        let view = self.view(suffix, role, query);
        (view.rule, view.subject, view.place) = (Some(rule.into()), format!("the rule `{rule}`"), place.clone());
        view
    }

    /// Adds a view that counts on whatever becomes of the rules. Its state means what `identity` says, or its SQL.
    fn lasting(&mut self, suffix: &str, role: Role, query: Sql, identity: Option<&str>) {
        let view = self.view(suffix, role, query);
        (view.identity, view.own_clock) = (Some(identity.unwrap_or(&view.sql).to_owned()), true);
    }

    /// The keys of an objective: those under `overrides`, else its own.
    fn alerting(&self, id: &str, own: &Alerting) -> Alerting {
        let Some(over) = self.overrides.get(id) else { return own.clone() };
        Alerting {
            severity: over.severity.or(own.severity),
            threshold: over.threshold.or(own.threshold),
            runbook: over.runbook.clone().or_else(|| own.runbook.clone()),
            open_after: over.open_after.or(own.open_after),
            resolve_after: over.resolve_after.or(own.resolve_after),
            escalate_after: over.escalate_after.or(own.escalate_after),
            min_violations: over.min_violations.or(own.min_violations),
            budget: over.budget.or(own.budget),
        }
    }

    /// A rule with its defaults, to be filled in and added.
    fn new_rule(
        &self,
        id: &str,
        kind: &'static str,
        fields: Vec<String>,
        promise: String,
        own: &Alerting,
    ) -> CompiledRule {
        let (alerting, critical) = (self.alerting(id, own), matches!(kind, "decode" | "type" | "required" | "unique"));
        CompiledRule {
            id: id.into(),
            kind,
            fields,
            severity: alerting.severity.unwrap_or(if critical { Severity::Critical } else { Severity::Warning }),
            slo: id.into(),
            view: None,
            checked: vec![counters::DECODED.into()],
            meaning: String::new(),
            looks_back: kind == "unique",
            promise,
            alerting,
            at_once: true,
            skipped: None,
        }
    }

    fn skip(&mut self, rule: CompiledRule, reason: impl Into<String>) {
        self.out.rules.push(CompiledRule { skipped: Some(reason.into()), checked: Vec::new(), at_once: false, ..rule });
    }

    fn mistake(&mut self, place: &Place, message: String, hint: impl Into<String>) {
        self.out.mistakes.push(Mistake::error(place, message).with_hint(hint));
    }
}

const NEEDS_CLOCK: &str = "it needs a clock; pass --now";

/// The statement that makes it. The query may end in a comment, so the semicolon has a line of its own.
impl fmt::Display for crate::View {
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
