//! Every size, depth and rate that is bounded. `docs/limits.md` lists the same, and a test holds the two together.

use serde::{Deserialize, Serialize};

const MIB: usize = 1 << 20;
/// Plans, expressions and schemas are walked by recursion, so each thread that does so gets a stack of this size.
pub const STACK_BYTES: usize = if cfg!(debug_assertions) { 128 * MIB } else { 32 * MIB };

/// The bounds that keep one input or one query from harming the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// A larger message, also after decompression, breaks `decode`.
    pub message_bytes: usize,
    /// A message nested deeper breaks `decode`.
    pub nesting_depth: usize,
    /// Distinct undeclared fields that a stream tells apart; the rest are counted together.
    pub unknown_fields: usize,
    /// How much of a payload is shown.
    pub payload_bytes: usize,
    /// The size of a contract, schema or view file.
    pub contract_bytes: usize,
    /// The memory of one compiled pattern.
    pub pattern_bytes: usize,
    /// The steps that a pattern with look-around or back-references may take on one value.
    pub pattern_steps: usize,
    /// The length of a query or view.
    pub sql_bytes: usize,
    /// How deep the expressions and clauses of a query nest, where each operator of a chain counts as a level.
    pub sql_depth: usize,
    pub concurrent_queries: usize,
    pub query_seconds: u64,
    pub query_memory_bytes: usize,
    pub result_rows: usize,
    pub result_bytes: usize,
    /// The state of one view, past which it fails alone.
    pub view_state_bytes: usize,
    /// The state of all views, past which the largest fails.
    pub total_state_bytes: usize,
    /// The newest rows of a stream that queries see.
    pub stream_rows: usize,
    /// The newest rows of a view that only appends.
    pub view_rows: usize,
    /// The newest violations of each rule.
    pub rule_violations: usize,
    /// The bytes that each of those three may take.
    pub kept_bytes: usize,
    /// The series of one view's `metric`.
    pub metric_series: usize,
    /// The topics that `serve --learn` gives a contract.
    pub learned_topics: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 16 * MIB,
            nesting_depth: 128,
            unknown_fields: 1_000,
            payload_bytes: 4_096,
            contract_bytes: 4 * MIB,
            pattern_bytes: 10 * MIB,
            pattern_steps: 1_000_000,
            sql_bytes: 256 * 1_024,
            sql_depth: 500,
            concurrent_queries: 8,
            query_seconds: 30,
            query_memory_bytes: 256 * MIB,
            result_rows: 100_000,
            result_bytes: 64 * MIB,
            view_state_bytes: 2_048 * MIB,
            total_state_bytes: 4_096 * MIB,
            stream_rows: 10_000,
            view_rows: 100_000,
            rule_violations: 10_000,
            kept_bytes: 32 * MIB,
            metric_series: 1_000,
            learned_topics: 1_000,
        }
    }
}
