//! All that the monitor knows at one moment. Queries, metrics and reports read a status snapshot, and never the monitor.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use stipule_decode::Micros;
use stipule_engine::{Query, QueryResult, Snapshot, SqlError};
use stipule_rules::Mistake;
use stipule_source::{PartitionProgress, TopicProgress};

use super::changes::Resets;
use super::contract_counts::ContractCounts;
use super::gauges::Gauges;
use crate::status::standing::ContractStatus;

pub struct StatusSnapshot {
    pub now: Micros,
    /// The clock is not the wall's, so `now()` in a query is the status snapshot's.
    pub virtual_clock: bool,
    pub snapshot: Arc<Snapshot>,
    /// Side by side with `standings`.
    pub contracts: Vec<Arc<ContractCounts>>,
    pub standings: Arc<Vec<ContractStatus>>,
    /// By subscription.
    pub topics: BTreeMap<Arc<str>, Arc<TopicProgress>>,
    pub gauges: Arc<[Gauges]>,
    /// Those that `--discover` has found.
    pub cluster_topics: Arc<[String]>,
    /// What the last reload refused.
    pub load_errors: Arc<[Mistake]>,
    pub resets: Resets,
    /// The tables that alerting fills.
    pub alert_tables: Arc<[(&'static str, RecordBatch)]>,
}

impl StatusSnapshot {
    pub fn each_contract(&self) -> impl Iterator<Item = (&ContractCounts, &ContractStatus)> + Clone {
        self.contracts.iter().map(AsRef::as_ref).zip(self.standings.iter())
    }

    /// Each once, though several subscriptions may read it.
    pub fn partitions(&self) -> Vec<&PartitionProgress> {
        let mut all: Vec<_> = self.topics.values().map(Arc::as_ref).flat_map(|topic| &topic.partitions).collect();
        all.sort_by_key(|partition| (&partition.topic, partition.partition));
        all.dedup_by_key(|partition| (&partition.topic, partition.partition));
        all
    }

    /// Each topic that is read or has been discovered, with the first contract that reads it.
    pub fn coverage(&self) -> BTreeMap<&str, Option<&str>> {
        let mut topics: BTreeMap<_, _> = self.cluster_topics.iter().map(|topic| (topic.as_str(), None)).collect();
        for contract in self.standings.iter().map(|standing| &standing.contract) {
            let matched = self
                .topics
                .get(contract.topic())
                .into_iter()
                .flat_map(|read| &read.partitions)
                .map(|partition| partition.topic.as_str());
            for topic in matched.chain(Some(contract.topic()).filter(|topic| !topic.starts_with('^'))) {
                topics.entry(topic).or_default().get_or_insert(contract.name.as_str());
            }
        }
        topics
    }

    pub async fn query(self: &Arc<Self>, sql: &str) -> Result<QueryResult, SqlError> {
        let mut query = Query::new(sql, if self.virtual_clock { self.now } else { crate::time::now() });
        query.tables = Some(self.clone());
        self.snapshot.clone().query(query).await
    }
}
