//! What the commands print: reports, and the answers to queries.

pub mod answer;
pub mod report;

use std::process::ExitCode;

use clap::ValueEnum;
use stipule_monitor::status::Status;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum ReportFormat {
    #[default]
    Text,
    Json,
}

/// The formats of the commands that gate a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum GateFormat {
    #[default]
    Text,
    Json,
    /// For a pull request
    Markdown,
    /// Annotations for GitHub Actions
    Github,
    /// A test report in XML
    Junit,
}

/// How a command ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Holds = 0,
    Breached = 1,
    Unjudged = 2,
}

impl ExitStatus {
    /// By the worst of these objectives.
    pub fn of(statuses: impl Iterator<Item = Status>) -> Self {
        match statuses.max() {
            Some(Status::Breached) => Self::Breached,
            Some(Status::Unknown) => Self::Unjudged,
            _ => Self::Holds,
        }
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(verdict: ExitStatus) -> Self {
        Self::from(verdict as u8)
    }
}
