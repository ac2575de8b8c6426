//! The job as a script of Flink SQL. A user's text enters it only within the plan, which is inert.

use std::fmt::Write;
use std::time::Duration;

use super::FlinkJob;
use crate::sql::quote_text;

const TEMPLATE: &str = include_str!("job.sql");
/// Flink forgets keys by the clock and not by arrival, so they are kept longer, for a job that has been down.
const KEYS_KEPT_LONGER: Duration = Duration::from_hours(1);

/// JSON with nothing left in it that a splitter of statements could take for a quote, a comment or an end.
fn inert(json: &str) -> String {
    let mut text = String::new();
    let mut last = 0;
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(b'-') if last == unit => text += "\\u002d",
            Ok(b'*') if last == u16::from(b'/') => text += "\\u002a",
            Ok(byte @ (b'\n' | b' '..=b'~')) if !b"';`".contains(&byte) => text.push(byte.into()),
            _ => _ = write!(text, "\\u{unit:04x}"),
        }
        last = unit;
    }
    text
}

/// One field, rule or counter on each line.
fn laid_out(plan: &serde_json::Value) -> String {
    let entry = |(key, value): (&String, &serde_json::Value)| match value.as_array().filter(|items| !items.is_empty()) {
        Some(items) => {
            format!("\"{key}\": [\n  {}]", items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",\n  "))
        }
        None => format!("\"{key}\": {value}"),
    };
    format!("{{\n{}}}", plan.as_object().into_iter().flatten().map(entry).collect::<Vec<_>>().join(",\n"))
}

/// Each message passes through one view for each `unique` rule, so that it is counted once whatever it breaks.
fn repeats(uniques: &[Duration]) -> String {
    let view = |(before, within): (usize, &Duration)| {
        let number = before + 1;
        let micros = within.as_micros().min(i64::MAX as u128);
        format!(
            "CREATE TEMPORARY VIEW judged_{number} AS\n\
             SELECT payload, message_key, kafka_partition, kafka_offset, sent_at, read_at,\n  \
             arrived_at, event_time, payload_bytes, tally, unique_keys,\n  \
             repeats || IF(unique_key LIKE '=%' AND COALESCE(ABS(arrived_at - seen_at) < {micros}, FALSE), '1', '0') AS repeats\n\
             FROM (\n  SELECT *, LAG(arrived_at) OVER (PARTITION BY unique_key ORDER BY read_at) AS seen_at\n  \
             FROM (SELECT *, unique_keys[{number}] AS unique_key FROM judged_{before})\n);\n\n"
        )
    };
    uniques.iter().enumerate().map(view).collect()
}

pub(super) fn write(job: &FlinkJob, brokers: &str) -> String {
    let uniques = &job.plan.uniques;
    let kept = uniques.iter().max().copied().unwrap_or_default().saturating_add(KEYS_KEPT_LONGER);
    let value = |name: &str| match name {
        "plan" => inert(&laid_out(&job.plan.json)),
        "fingerprint" => job.fingerprint().into(),
        "brokers" => quote_text(brokers),
        "topic" => quote_text(job.contract.topic()),
        "stem" => job.stem.clone(),
        "kept_seconds" => kept.as_secs().to_string(),
        "repeats" => repeats(uniques),
        _ => format!("judged_{}", uniques.len()),
    };
    // Every other piece is a name, and what is put in its place is never read again.
    TEMPLATE
        .split('$')
        .enumerate()
        .map(|(index, piece)| if index % 2 == 0 { piece.into() } else { value(piece) })
        .collect()
}
