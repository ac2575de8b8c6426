//! Contracts as the monitor holds them: as they are defined, as they are planned, and with their counts.

pub(crate) mod counts;
mod definitions;
pub mod flink;
pub(crate) mod gauges;
mod loaded;
mod options;
pub(crate) mod stream;

pub use counts::ContractCounts;
pub use definitions::Definitions;
pub use gauges::Gauges;
pub use loaded::LoadedContract;
pub(crate) use loaded::checks;
pub use options::{FlinkSettings, RunOptions, SourceTimes};
pub use stream::spec as stream_spec;
