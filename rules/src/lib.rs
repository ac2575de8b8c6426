//! Data contracts: the model, a reader for each format, and the compiler to SQL.
//!
//! Nothing here touches the network, a clock or DataFusion. Broken input gives every mistake at once, each with
//! its place.

mod compile;
mod contract;
mod diff;
mod field;
mod infer;
mod mistake;
mod objective;
mod pii;
mod read;
mod write;

pub use compile::{
    Compiled, CompiledRule, CompiledView, FlinkJob, Horizon, Past, Role, Tally, Version, compile, counters,
};
pub use contract::{
    Compatibility, Consumer, Contract, Envelope, Example, Mode, Origin, ProtoFile, Quarantine, Skipped, Source,
    UnknownFields, View, ViewMetric, WireFormat,
};
pub use diff::{Bump, Change, ChangeClass, Comparison, compare};
pub use field::{Bound, Encoding, Field, FieldType, NullMeans, Reference};
pub use infer::{Inferred, TaggedFields, infer};
pub use mistake::{Level, Mistake, Place, suggest};
pub use objective::{
    Alerting, BurnAlert, Freshness, Latency, Measure, Objective, Rule, RuleKind, Severity, Share, Sla, Stated,
};
pub use pii::{Pii, paths_overlap};
pub use read::{
    Files, LoadOptions, Loaded, MemoryFiles, SubjectSchema, Subjects, describe_duration, load, parse_duration,
};
pub use write::{Target, Written, escape_markdown, write};

use contract::{Deprecation, VersionFrom};
use objective::Volume;
