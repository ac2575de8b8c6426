//! Infers a contract from a sample of messages and from the schemas that they were written with.
//!
//! A sample does not show all that is healthy. So limits that depend on the traffic are learned while the contract
//! runs, and a constraint is guessed only for a person to review.

mod connect;
mod constraints;
mod declared;
mod draft;
mod field;
mod names;
mod sample;
mod scalar;
mod text;
mod time;
mod topic;

use serde_json::Value;

pub use self::declared::tagged_as_pii;
pub use self::draft::Draft;
use self::field::{FieldGuesser, MAX_FIELDS, Sightings};
pub use self::sample::{MessageContent, Purpose, Sample, SampledMessage, StatedSchema, TopicFacts};
pub use self::text::Inferred;
pub use self::topic::{TopicKind, WritingHours};
use crate::model::path::field_mut;
use crate::read::{UNIQUE_WITHIN, is_topic};
use crate::{
    Contract, DeclaredFormat, Encoding, Envelope, FieldType, Freshness, Mode, NullRate, Place, Rule, RuleKind,
    Sensitivity, Stated, UnknownFields, Volume,
};

/// How many messages it takes to believe that a topic has no other fields, or that a slow one never lacks a field.
const MANY_MESSAGES: usize = 1_000;
/// How many it takes to believe the latter of any other topic.
const SOME_MESSAGES: usize = 10;
/// How many fields of one contract get a learned null rate.
const MAX_NULL_RATES: usize = 200;

/// Gives `None` if the sample has only deletions, or no message.
pub fn infer(sample: &Sample, purpose: Purpose) -> Option<Draft> {
    let rows = sample.rows();
    let is_text = topic::is_text(sample);
    if rows.is_empty() && !is_text {
        return None;
    }
    let mut draft = Draft {
        contract: named(sample.topic, purpose),
        kind: TopicKind::Text,
        purpose,
        messages: sample.messages.len(),
        arrivals: sample.messages.iter().filter_map(|message| message.at).collect(),
        comments: Default::default(),
        guesses: Default::default(),
        notes: Vec::new(),
    };
    if is_text {
        draft.contract.source.format = Some(DeclaredFormat::Text);
    } else {
        draft.describe_rows(sample, &rows);
    }
    if draft.kind != TopicKind::Table {
        let sla = &mut draft.contract.sla;
        sla.volume = Some(Stated::new(Volume::Learned(Sensitivity::Normal), &Place::default()));
        sla.freshness = Some(Stated::new(Freshness::Learned(Sensitivity::Normal), &Place::default()));
    } else if sample.is_of_file() {
        draft.note("no time advances through the file, so there is no `sla`; if its topic is a stream, add `sla: {volume: learned, freshness: learned}`");
    }
    Some(draft)
}

fn named(topic: &str, purpose: Purpose) -> Contract {
    // A name that starts with `^` would be read as a pattern over topics.
    let name = topic.replace(|c| Contract::is_barred_from_name(c) || c == '^', "_");
    let mut contract = Contract { name, ..Contract::default() };
    contract.source.topic = (contract.name != topic && is_topic(topic)).then(|| topic.to_owned());
    if purpose == Purpose::Review {
        contract.version = Some("0.1.0".into());
        contract.mode = Mode::Shadow;
    }
    contract
}

impl Draft {
    fn describe_rows(&mut self, sample: &Sample, rows: &[&Value]) {
        let envelope = topic::envelope(sample);
        let declared = declared::declared(sample, envelope);
        let mut guesser = FieldGuesser::new(self.purpose, &declared.tagged);
        let contract = &mut self.contract;
        contract.description = declared.description;
        contract.source.envelope = envelope;
        contract.fields = guesser.fields(declared.fields, rows, "", 0);
        if envelope == Envelope::DebeziumUnwrapped {
            contract.fields.retain(|field| !field.name.starts_with("__"));
        }
        if envelope != Envelope::None {
            contract.primary_key = topic::fields_of_key(sample, &contract.fields);
        }
        let time = time::event_time(sample, contract);
        self.kind = topic::kind(sample, envelope, &time);
        if self.kind != TopicKind::Table {
            // The times in a row that changes are about the row, so only Kafka can show that one is the change's.
            contract.source.event_time = time.path.filter(|_| envelope == Envelope::None || !sample.is_of_file());
            contract.sla.timezone = time::zone(sample, contract);
        }
        self.arrivals = time.arrivals;
        if let Some(zone) = self.contract.sla.timezone {
            self.note(format!(
                "the timestamps have the offsets of {zone}; if yours is another such zone, change `sla.timezone`"
            ));
        }
        let mut seen = guesser.seen;
        self.comments = std::mem::take(&mut seen.comments);
        self.guesses = std::mem::take(&mut seen.guesses);
        if seen.open_objects.contains("") {
            self.contract.unknown_fields = UnknownFields::Allow;
        }
        if !seen.open_objects.is_empty() {
            self.note(format!(
                "some keys look like data, or are past the limit of {MAX_FIELDS} fields, so they are not declared"
            ));
        }
        match self.purpose {
            Purpose::Watch => self.loosen_times(&seen),
            Purpose::Review => {
                self.guess_across_fields(sample, rows, &seen);
                self.guess_required(&seen);
                if declared.has_rules {
                    self.note(
                        "the registry's schema has rules that are not copied; `schema: {subject: NAME}` checks them",
                    );
                }
            }
        }
        self.learn_null_rates();
    }

    /// A healthy producer may also write a time in another form, or an empty text or 0 in its place.
    fn loosen_times(&mut self, seen: &Sightings) {
        let contract = &mut self.contract;
        for path in seen.undeclared.iter().filter(|path| contract.source.event_time.as_ref() != Some(path)) {
            if let Some(field) = field_mut(&mut contract.fields, path)
                && matches!(field.kind, FieldType::Timestamp | FieldType::Date | FieldType::Time)
            {
                field.kind = if field.encoding == Encoding::Plain { FieldType::String } else { FieldType::Double };
                field.encoding = Encoding::Plain;
            }
        }
    }

    /// The key, the totals, and whether the list of fields is whole.
    fn guess_across_fields(&mut self, sample: &Sample, rows: &[&Value], seen: &Sightings) {
        let contract = &mut self.contract;
        if contract.source.envelope == Envelope::None {
            let id = topic::unique_id(&contract.name, &contract.fields, rows);
            if let Some(field) = contract.fields.iter_mut().find(|field| Some(&field.name) == id.as_ref()) {
                field.unique = Some(UNIQUE_WITHIN);
                self.guesses.insert(format!("{}.unique", field.name));
            }
        } else if sample.is_of_file() {
            contract.primary_key.extend(topic::own_id(&contract.name, &contract.fields, rows));
        }
        for (name, check) in constraints::totals(&contract.fields, rows) {
            let kind = RuleKind::Check { check, filter: None, by: Vec::new(), window: None, min_rows: None };
            contract.rules.push(Rule::new(&name, kind, &Place::default()));
            self.guesses.insert(name);
        }
        // The fields that a schema declares change with its next version.
        let is_whole = rows.len() >= MANY_MESSAGES && !seen.has_rare_fields && seen.open_objects.is_empty();
        if is_whole && sample.schemas.is_empty() {
            contract.unknown_fields = UnknownFields::Forbid;
            self.guesses.insert("unknown_fields".into());
        }
        for (path, field) in contract.all_fields() {
            let is_narrow =
                field.kind.is_number() && field.kind != FieldType::Double && field.encoding == Encoding::Plain;
            if is_narrow && seen.undeclared.contains(&path) && !contract.primary_key.contains(&path) {
                self.guesses.insert(format!("{path}.type"));
            }
        }
    }

    fn guess_required(&mut self, seen: &Sightings) {
        // Where messages are few and far between, a month may pass without a null that is nothing unusual.
        let is_slow = self.period().is_some_and(|(first, last)| last.saturating_sub(first) > time::DAY);
        let evidence = if is_slow { MANY_MESSAGES } else { SOME_MESSAGES };
        let contract = &mut self.contract;
        for (path, values) in &seen.never_null {
            let is_event_time = contract.source.event_time.as_ref() == Some(path);
            if let Some(field) = field_mut(&mut contract.fields, path)
                && (*values >= evidence || is_event_time || field.unique.is_some())
            {
                field.required = true;
                self.guesses.insert(format!("{path}.required"));
            }
        }
    }

    /// A field that vanishes shows as a rise in its nulls.
    fn learn_null_rates(&mut self) {
        let contract = &mut self.contract;
        let can_have_one = |(path, field): &(String, &crate::Field)| {
            let is_told_by_parts =
                matches!(field.kind, FieldType::Object { .. }) && field.children().iter().any(|child| !child.required);
            !field.required && !path.contains("[]") && !contract.primary_key.contains(path) && !is_told_by_parts
        };
        let paths: Vec<_> = contract.all_fields().into_iter().filter(can_have_one).map(|(path, _)| path).collect();
        for path in paths.iter().take(MAX_NULL_RATES) {
            if let Some(field) = field_mut(&mut contract.fields, path) {
                field.max_null_rate.get_or_insert(NullRate::Learned(Sensitivity::Normal));
            }
        }
        if paths.len() > MAX_NULL_RATES {
            self.note(format!("only the first {MAX_NULL_RATES} of {} fields have a null rate", paths.len()));
        }
    }
}
