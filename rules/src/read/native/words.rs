//! The words of the native format that stand for a choice.

use crate::{Compatibility, Encoding, Envelope, Mode, NullMeans, Severity, UnknownFields, WireFormat};

pub(crate) const MODES: &[(&str, Mode)] =
    &[("shadow", Mode::Shadow), ("monitor", Mode::Monitor), ("enforce", Mode::Enforce)];
pub(crate) const UNKNOWN_FIELDS: &[(&str, UnknownFields)] =
    &[("allow", UnknownFields::Allow), ("warn", UnknownFields::Warn), ("forbid", UnknownFields::Forbid)];
pub(crate) const COMPATIBILITIES: &[(&str, Compatibility)] = &[
    ("backward", Compatibility::Backward),
    ("forward", Compatibility::Forward),
    ("full", Compatibility::Full),
    ("none", Compatibility::None),
];
pub(crate) const ENCODINGS: &[(&str, Encoding)] = &[
    ("plain", Encoding::Plain),
    ("string", Encoding::String),
    ("epoch_days", Encoding::EpochDays),
    ("epoch_seconds", Encoding::EpochSeconds),
    ("epoch_millis", Encoding::EpochMillis),
    ("epoch_micros", Encoding::EpochMicros),
    ("epoch_nanos", Encoding::EpochNanos),
];
pub(crate) const NULL_MEANINGS: &[(&str, NullMeans)] =
    &[("missing", NullMeans::Missing), ("value", NullMeans::Value), ("wrong_type", NullMeans::WrongType)];
pub(crate) const SEVERITIES: &[(&str, Severity)] =
    &[("info", Severity::Info), ("warning", Severity::Warning), ("critical", Severity::Critical)];
pub(crate) const FORMATS: &[(&str, WireFormat)] =
    &[("json", WireFormat::Json), ("avro", WireFormat::Avro), ("protobuf", WireFormat::Protobuf)];
pub(crate) const ENVELOPES: &[(&str, Envelope)] =
    &[("none", Envelope::None), ("upsert", Envelope::Upsert), ("debezium", Envelope::Debezium)];
