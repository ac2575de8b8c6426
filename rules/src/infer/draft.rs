//! A contract that is being inferred. Its caller tries it on the sample, and tells it what broke.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::sample::Purpose;
use super::topic::TopicKind;
use crate::model::path::field_mut;
use crate::model::pii::is_within;
use crate::{
    Alerting, CheckKind, Contract, Encoding, Field, FieldType, NullMeans, NullRate, Place, RuleKind, Sensitivity,
    Share, UnknownFields, quote_name,
};

/// A field is of no one type if more than this share of messages has another.
const MIXED_SHARE: f64 = 0.01;
/// A rule that the sample broke opens an incident only after this long. That outlasts the window of a single message.
const TOLERATED_FOR: Duration = Duration::from_mins(30);

#[derive(Clone, Debug)]
pub struct Draft {
    pub(super) contract: Contract,
    pub(super) kind: TopicKind,
    pub(super) purpose: Purpose,
    pub(super) messages: usize,
    /// When each row arrived, in order, as far as that is known.
    pub(super) arrivals: Vec<i64>,
    /// By the path of a field.
    pub(super) comments: HashMap<String, String>,
    /// The ids of the rules that no schema states.
    pub(super) guesses: HashSet<String>,
    pub(super) notes: Vec<String>,
}

impl Draft {
    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    /// When its first and its last message arrived, in microseconds. In a file that is their event time.
    pub fn period(&self) -> Option<(i64, i64)> {
        Some((*self.arrivals.first()?, *self.arrivals.last()?))
    }

    /// Gives its objectives a zone, unless the messages have shown one.
    pub fn default_to_zone(&mut self, zone: chrono_tz::Tz) {
        if self.kind != TopicKind::Table {
            self.contract.sla.timezone.get_or_insert(zone);
        }
    }

    /// Adds to what a person should know. It must quote no value.
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Makes room for what the decoder found in this many messages of the sample. `path` is empty for `decode`.
    pub fn make_room(&mut self, kind: CheckKind, path: &str, messages: usize) {
        let share = messages as f64 / self.messages.max(1) as f64;
        match kind {
            CheckKind::Decode => {
                self.note(format!("{messages} of {} messages cannot be decoded, so some are tolerated", self.messages));
                self.tolerate("decode".into(), share);
            }
            CheckKind::Type if share <= MIXED_SHARE => {
                self.note(format!("{path}: {messages} are of another type, so some are tolerated"));
                self.tolerate(format!("{path}.type"), share);
            }
            CheckKind::Type => self.take_any_value(path),
            _ => self.take_off(kind, path),
        }
    }

    fn tolerate(&mut self, id: String, share: f64) {
        let failing_percent = (5.0 + 200.0 * share).round().min(95.0) as u32;
        let threshold = Share { billionths: failing_percent * 10_000_000 }.rest();
        let alerting = Alerting { threshold: Some(threshold), open_after: Some(TOLERATED_FOR), ..Alerting::default() };
        self.contract.overrides.push((id, alerting, Place::default()));
    }

    fn take_any_value(&mut self, path: &str) {
        let contract = &mut self.contract;
        let holds_pii = contract.all_fields().iter().any(|(own, field)| field.pii && is_within(own, path));
        let Some(field) = field_mut(&mut contract.fields, path) else { return };
        let Field { name, description, max_null_rate, .. } = std::mem::take(field);
        *field = Field {
            name,
            description,
            max_null_rate,
            pii: holds_pii || self.purpose == Purpose::Watch,
            ..Field::default()
        };
        contract.source.event_time.take_if(|time| is_within(time, path));
        contract.overrides.retain(|(id, ..)| !is_within(id, path));
        contract
            .rules
            .retain(|rule| !matches!(&rule.kind, RuleKind::Check { check, .. } if check.contains(&quote_name(path))));
        if contract.primary_key.iter().any(|key| is_within(key, path)) {
            contract.primary_key.clear();
        }
        self.comments.insert(path.into(), "of several types".into());
    }

    /// Takes out a guess that other traffic broke. A guessed type of number makes way for `double`.
    pub fn leave_out(&mut self, id: &str) {
        // The sample's own strays have been made room for.
        let is_tolerated = self.contract.overrides.iter().any(|(tolerated, ..)| tolerated == id);
        if is_tolerated || !self.guesses.remove(id) {
            return;
        }
        self.note(format!("{id} is left out, since the backtest broke it"));
        self.contract.rules.retain(|rule| rule.name != id);
        let (path, kind) = id.rsplit_once('.').unwrap_or(("", id));
        if let Ok(kind) = kind.parse() {
            self.take_off(kind, path);
        }
    }

    fn take_off(&mut self, kind: CheckKind, path: &str) {
        let contract = &mut self.contract;
        if kind == CheckKind::UnknownFields {
            contract.unknown_fields = UnknownFields::Warn;
        }
        let Some(field) = field_mut(&mut contract.fields, path) else { return };
        match kind {
            CheckKind::Required => {
                field.required = false;
                field.null_means = NullMeans::Missing;
                field.max_null_rate = (!path.contains("[]")).then_some(NullRate::Learned(Sensitivity::Normal));
                if contract.primary_key.iter().any(|key| is_within(key, path)) {
                    contract.primary_key.clear();
                }
            }
            CheckKind::Type if field.encoding == Encoding::Plain => field.kind = FieldType::Double,
            CheckKind::Enum => field.allowed = None,
            CheckKind::Range => field.minimum = None,
            CheckKind::Pattern => field.pattern = None,
            CheckKind::Format => field.format = None,
            CheckKind::Unique => field.unique = None,
            _ => {}
        }
    }
}
