//! How the rows of a table lie in a topic, as its `WITH (...)` says.

use super::definition::{Constraint, Property};
use crate::read::{is_topic, quoted};
use crate::{Place, Skipped, Source};

#[derive(Default)]
pub(super) struct Layout {
    pub source: Source,
    /// The columns that are in the Kafka key, and not in the value.
    pub key_columns: Vec<String>,
    /// Each column must be in a message, if only as `null`.
    pub has_every_column: bool,
    /// What stands between the date and the time of a timestamp, if only one is allowed.
    pub time_separator: Option<char>,
    pub time_column: Option<TimeColumn>,
    /// The properties that cannot be honoured.
    pub unchecked: Vec<Constraint>,
}

/// A column of another type that holds the event time.
pub(super) struct TimeColumn {
    pub name: String,
    /// For Java's `DateTimeFormatter`.
    pub pattern: Option<String>,
    pub place: Place,
}

impl Layout {
    pub fn set_topic(&mut self, property: &Property) {
        if is_topic(&property.value) {
            self.source.topic = Some(property.value.clone());
        } else {
            self.skip(property, "it is not the name of a topic, so the topic of the table's name is read");
        }
    }

    pub fn skip(&mut self, property: &Property, reason: &str) {
        let Property { key, value: _, place } = property;
        self.unchecked.push(Constraint::unchecked("property", format!("{}: {reason}", quoted(key)), place.clone()));
    }

    pub fn skip_unknown(&mut self, property: &Property) {
        self.skip(property, "stipule does not know this property");
    }

    /// No objective is judged, since every message would break `decode`.
    pub fn set_unreadable(&mut self, what: &str, place: &Place) {
        let reason = format!("stipule does not read {what}");
        self.unchecked.push(Constraint::unchecked(Skipped::UNREADABLE, reason, place.clone()));
    }
}

/// A pattern that matches these topics and no other.
pub(super) fn any_topic_of(topics: &[String]) -> String {
    format!("^({})$", topics.join("|").replace('.', "\\."))
}
