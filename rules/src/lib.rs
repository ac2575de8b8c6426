//! Data contracts: the model, a reader for each format, and the compiler to SQL.
//!
//! Nothing here touches the network, a clock or DataFusion. Broken input gives every mistake at once, each with
//! its place.

mod compile;
mod diff;
mod infer;
mod model;
mod read;
mod write;

pub use compile::{
    Compiled, CompiledRule, CompiledView, FlinkJob, Horizon, Past, Role, Tally, Version, compile, counters,
};
pub use diff::{Bump, Change, ChangeClass, Comparison, compare};
pub use infer::{Inferred, TaggedFields, infer};
pub use model::contract::{
    Compatibility, Consumer, Contract, Envelope, Example, Mode, Origin, ProtoFile, Quarantine, Skipped, Source,
    UnknownFields, View, ViewMetric, WireFormat,
};
pub use model::duration::{describe_duration, parse_duration};
pub use model::field::{Bound, Encoding, Field, FieldType, NullMeans, Reference};
pub use model::mistake::{Level, Mistake, Place, suggest};
pub use model::objective::{
    Alerting, BurnAlert, Freshness, Latency, Measure, Objective, Rule, RuleKind, Severity, Share, Sla, Stated,
};
pub use model::pii::{Pii, paths_overlap};
pub use read::{Files, LoadOptions, LoadedFiles, MemoryFiles, SubjectSchema, Subjects, load};
pub use write::{Target, Written, escape_markdown, write};

use model::contract::{Deprecation, VersionFrom};
use model::objective::Volume;
