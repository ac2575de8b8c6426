//! What blame has found, and how it is put in words.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text;

/// Something that the failing messages have in common and the passing ones do not. The shares are those of samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    #[serde(default)]
    pub symptom: Symptom,
    pub dimension: Dimension,
    /// Of the header or the field.
    pub name: Option<String>,
    /// None for a header that is missing.
    pub value: Option<String>,
    /// For a drop: its share of the messages now, and its usual share.
    pub failing_share: f64,
    pub passing_share: f64,
    /// The passing messages are those from before the fault, since all that came after have the value.
    pub against_earlier: bool,
    /// Too few messages have failed to rule chance out.
    #[serde(default)]
    pub is_tentative: bool,
    /// The earliest failing message with the value that was kept. For a drop, the last message.
    pub kafka_partition: i32,
    pub kafka_offset: i64,
    /// That message is known to be the first of the fault.
    pub is_first: bool,
}

/// What a cause explains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Symptom {
    #[default]
    Violations,
    Nulls,
    /// Of volume.
    Drop,
}

/// In the order in which equally good causes are named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    Header,
    SchemaId,
    Field,
    Partition,
}

impl Dimension {
    pub fn name(self) -> &'static str {
        match self {
            Self::Header => "header",
            Self::SchemaId => "schema_id",
            Self::Field => "field",
            Self::Partition => "partition",
        }
    }
}

impl Cause {
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        (self.dimension, &self.name, &self.value) == (other.dimension, &other.name, &other.value)
    }

    /// The first message of a fault stays its first, when the samples no longer have it.
    pub fn keep_first_of(&mut self, earlier: &[Self]) {
        if let Some(first) = earlier.iter().find(|other| self.is_same_as(other)).filter(|first| first.is_first) {
            self.kafka_partition = first.kafka_partition;
            self.kafka_offset = first.kafka_offset;
            self.is_first = true;
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = text::one_line(self.name.as_deref().unwrap_or_default(), 200);
        let value =
            self.value.as_ref().map(|value| if value.is_empty() { "\"\"".into() } else { text::one_line(value, 200) });
        let have = match (self.dimension, value) {
            (_, None) => format!("have no header {name}"),
            (Dimension::Header, Some(value)) => format!("have header {name} = {value}"),
            (Dimension::SchemaId, Some(value)) => format!("have schema id {value}"),
            (Dimension::Field, Some(value)) => format!("have {name} = {value}"),
            (Dimension::Partition, Some(value)) => format!("are in partition {value}"),
        };
        let [failing, passing] = [self.failing_share, self.passing_share].map(|share| format!("{:.0}%", share * 100.0));
        let place = format!("partition {}, offset {}", self.kafka_partition, text::count(self.kafka_offset));
        let (these, others) = match self.symptom {
            Symptom::Violations => ("failing messages", "passing ones"),
            Symptom::Nulls => ("messages with NULL", "the others"),
            Symptom::Drop => {
                return write!(
                    f,
                    "messages that {have} went missing: they are {failing} of all, against {passing} usually; last seen at {place}"
                );
            }
        };
        write!(
            f,
            "{}{failing} of {these} {have}, against {passing} of {}; {} at {place}",
            if self.is_tentative { "likely, from few messages: " } else { "" },
            if self.against_earlier { "earlier ones" } else { others },
            if self.is_first { "first" } else { "one is" },
        )
    }
}
