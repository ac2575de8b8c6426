//! A command's findings for a CI system: Markdown for a pull request, GitHub's annotations, and JUnit's XML.

use std::io::{Result, Write};

use stipule_monitor::alerts::Violation;
use stipule_monitor::text::one_line;
use stipule_rules::{Place, escape_markdown};

use crate::output::GateFormat;

const LINE_BYTES: usize = 600;
/// GitHub refuses a comment of more than 65,536 characters.
const MARKDOWN_BYTES: usize = 60_000;

/// What is told of one contract.
pub struct Section {
    pub title: String,
    pub summary: String,
    pub findings: Vec<Finding>,
}

pub struct Finding {
    pub outcome: CaseOutcome,
    /// The command's own word for the outcome.
    pub label: &'static str,
    pub subject: String,
    pub lines: Vec<String>,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CaseOutcome {
    /// It makes the exit status other than 0.
    Failed,
    Warned,
    Noted,
    Skipped,
    /// Only JUnit lists these.
    Passed,
}

pub fn print(format: GateFormat, command: &str, sections: &[Section]) -> Result<()> {
    let text = match format {
        GateFormat::Github => annotations(sections),
        GateFormat::Junit => junit(command, sections),
        _ => markdown(sections),
    };
    std::io::stdout().write_all(text.as_bytes())
}

/// A violation in one line.
pub fn example(example: &Violation) -> String {
    let at = example.kafka_partition.zip(example.kafka_offset);
    let at = at.map(|(partition, offset)| format!("partition {partition}, offset {offset}"));
    at.iter().chain(&example.observed).chain([&example.message]).map(String::as_str).collect::<Vec<_>>().join(": ")
}

fn worth_telling(section: &Section) -> impl Iterator<Item = &Finding> {
    section.findings.iter().filter(|finding| finding.outcome != CaseOutcome::Passed)
}

fn markdown(sections: &[Section]) -> String {
    // A backslash does not stop GitHub from mentioning a person, and an empty comment does.
    let safe = |text: &String| escape_markdown(&one_line(text, LINE_BYTES)).replace('@', "@<!---->");
    let mut lines = Vec::new();
    for section in sections {
        lines.push(format!("### {}\n\n{}\n", safe(&section.title), safe(&section.summary)));
        for (index, finding) in worth_telling(section).enumerate() {
            let head = if index == 0 { "| | Subject | Detail |\n|---|---|---|\n" } else { "" };
            let stress = if finding.outcome == CaseOutcome::Failed { "**" } else { "" };
            let detail = finding.lines.iter().map(safe).collect::<Vec<_>>().join("<br>");
            lines.push(format!("{head}| {stress}{}{stress} | {} | {detail} |", finding.label, safe(&finding.subject)));
        }
        lines.push(String::new());
    }
    let mut text = String::new();
    for line in lines {
        if text.len() + line.len() > MARKDOWN_BYTES {
            return text + "\nThe rest does not fit in a comment; `--format text` shows it all.\n";
        }
        text += &format!("{line}\n");
    }
    text
}

/// Every line is a workflow command, so no text from a contract or a message can start one of its own.
fn annotations(sections: &[Section]) -> String {
    let data = |text: &String| one_line(text, LINE_BYTES).replace('%', "%25");
    let property = |text: &String| data(text).replace(':', "%3A").replace(',', "%2C");
    let mut text = String::new();
    for section in sections {
        for Finding { outcome, label, subject, lines, place } in worth_telling(section) {
            let level = match outcome {
                CaseOutcome::Failed => "error",
                CaseOutcome::Warned => "warning",
                _ => "notice",
            };
            let file = property(&place.file.trim_start_matches("./").to_owned());
            let at = match place.line {
                _ if file.is_empty() => String::new(),
                0 => format!("file={file},"),
                line => format!("file={file},line={line},col={},", place.column),
            };
            let title = property(&format!("{}: {subject} ({label})", section.title));
            text +=
                &format!("::{level} {at}title={title}::{}\n", lines.iter().map(data).collect::<Vec<_>>().join("%0A"));
        }
        text += &format!("::notice title={}::{}\n", property(&section.title), data(&section.summary));
    }
    text
}

fn junit(command: &str, sections: &[Section]) -> String {
    let safe = |text: &str| {
        let line = one_line(text, LINE_BYTES).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
    };
    let mut text = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"stipule {command}\">\n");
    for Section { title, summary, findings } in sections {
        let title = safe(title);
        let counted = |outcome| findings.iter().filter(|one| one.outcome == outcome).count();
        let tests = findings.len().max(1);
        let failures = counted(CaseOutcome::Failed);
        let skipped = counted(CaseOutcome::Skipped);
        text += &format!(
            "  <testsuite name=\"{title}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"0\" skipped=\"{skipped}\">\n"
        );
        for Finding { outcome, label, subject, lines, .. } in findings {
            let first = safe(lines.first().map_or("", String::as_str));
            let all = lines.iter().map(|line| safe(line)).collect::<Vec<_>>().join("\n");
            let inside = match outcome {
                CaseOutcome::Failed => format!("<failure type=\"{label}\" message=\"{first}\">{all}</failure>"),
                CaseOutcome::Skipped => format!("<skipped message=\"{first}\"/>"),
                _ => format!("<system-out>{label}: {all}</system-out>"),
            };
            text += &format!("    <testcase classname=\"{title}\" name=\"{}\">{inside}</testcase>\n", safe(subject));
        }
        // Some systems fail a report that has no test.
        if findings.is_empty() {
            text += &format!("    <testcase classname=\"{title}\" name=\"{}\"/>\n", safe(summary));
        }
        text += "  </testsuite>\n";
    }
    text + "</testsuites>\n"
}
