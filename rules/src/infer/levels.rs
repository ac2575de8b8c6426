//! What a sample says across fields and over time: the event time, totals that add up, freshness and volume.

use std::time::Duration;

use serde_json::Value;

use super::guess::FieldGuess;
use super::{is_rare, yaml};
use crate::describe_duration;
use crate::model::pii::words;

const SECOND: i64 = 1_000_000;
/// Among more numbers than this, no product is looked for.
const NUMBERS: usize = 16;

pub(super) fn event_time<'g, 'a>(fields: &'g [FieldGuess<'a>]) -> Option<&'g FieldGuess<'a>> {
    const LIKELY: [&str; 7] = ["event", "occurred", "timestamp", "ts", "time", "updated", "created"];
    let times = fields.iter().filter(|field| field.kind == "timestamp" && field.required && !field.pii);
    times.min_by_key(|field| {
        LIKELY.iter().position(|likely| words(&field.name).iter().any(|word| word == likely)).unwrap_or(LIKELY.len())
    })
}

/// A rule for each exact number that is the product of two others, as a total is of a quantity and a price.
pub(super) fn products(fields: &[FieldGuess<'_>], messages: &[&Value], faults: &mut Vec<String>) -> String {
    let is_exact = |field: &&FieldGuess<'_>| {
        (field.kind.ends_with("int") || field.kind.starts_with("decimal")) && field.required && !field.is_id()
    };
    let is_plain = |field: &&FieldGuess<'_>| field.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let numbers: Vec<_> =
        fields.iter().filter(is_exact).filter(is_plain).take(NUMBERS).map(|field| field.name.as_str()).collect();
    let pairs = || numbers.iter().enumerate().flat_map(|(index, a)| numbers[index + 1..].iter().map(move |b| (a, b)));
    let mut rules = String::new();
    for (total, (a, b)) in numbers
        .iter()
        .flat_map(|total| pairs().filter(move |(a, b)| *a != total && *b != total).map(move |pair| (total, pair)))
    {
        let rows = || {
            messages
                .iter()
                .filter_map(|message| Some([message[total].as_f64()?, message[a].as_f64()?, message[b].as_f64()?]))
        };
        let differing = rows()
            .filter(|[total, a, b]| (total - a * b).abs() > total.abs() * 1e-12)
            .take(messages.len() / super::RARE + 1)
            .count();
        let telling = || rows().filter(|[_, a, b]| ![0.0, 1.0].contains(a) && ![0.0, 1.0].contains(b)).count() >= 50;
        if is_rare(differing, messages.len()) && !rules.contains(&format!("name: {total}_adds_up")) && telling() {
            rules +=
                &format!("  - {{name: {total}_adds_up, check: {}}}\n", yaml(&format!(r#""{total}" = "{a}" * "{b}""#)));
            if differing > 0 {
                faults.push(format!("{total}: {differing} are not {a} * {b}"));
            }
        }
    }
    if rules.is_empty() { rules } else { format!("\nrules:\n{rules}") }
}

/// Freshness with room for three times the longest gap, and a volume well below the least that was seen.
pub(super) fn service_levels(times: &[i64]) -> String {
    let mut times = times.to_vec();
    times.sort_unstable();
    // The earliest and the latest few may be strays.
    let strays = times.len() / super::RARE;
    let times = &times[strays..times.len() - strays];
    let (Some(gap), true) = (times.windows(2).map(|pair| pair[1] - pair[0]).max(), times.len() >= 10) else {
        return String::new();
    };
    let minutes = [5, 10, 15, 30, 60, 120, 360, 720, 1_440, 2_880, 10_080]
        .into_iter()
        .find(|minutes| minutes * 60 * SECOND >= gap.saturating_mul(3));
    let Some(minutes) = minutes else { return String::new() };
    let span = times[times.len() - 1] - times[0];
    let spelled = |length: i64| describe_duration(Duration::from_secs((length / SECOND).max(1).cast_unsigned()));
    let per = (minutes * 60 * SECOND).max(600 * SECOND);
    let whole_windows =
        times.chunk_by(|a, b| (a - times[0]) / per == (b - times[0]) / per).map(<[_]>::len).take((span / per) as usize);
    let (least, basis) = match whole_windows.min() {
        Some(least) if span >= 3 * per => (least as f64 / 4.0, "a quarter of the quietest stretch"),
        _ => (times.len() as f64 * per as f64 / span.max(SECOND) as f64 / 10.0, "a tenth of the rate seen"),
    };
    let round = 10_f64.powf(least.max(1.0).log10().floor());
    let volume = format!("  volume: {{min: {}, per: {}}}  # {basis}\n", (least / round).floor() * round, spelled(per));
    format!(
        "\nsla:  # from {} of traffic; nights and weekends may be quieter\n  freshness: {}  # the longest gap was {}\n{}",
        spelled(span),
        spelled(minutes * 60 * SECOND),
        spelled(gap),
        if least >= 1.0 { &volume } else { "" },
    )
}
