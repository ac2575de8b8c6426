//! All that the monitor knows at one moment. Queries, metrics and reports read a board, and never the monitor.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use stipule_engine::{Answer, Micros, Query, Snapshot, SqlError, TopicProgress};
use stipule_rules::Mistake;

use super::figures::Figures;
use super::gauges::Gauges;
use crate::standing::{ContractStanding, Standing, Status};

pub struct Board {
    pub now: Micros,
    /// The clock is not the wall's, so `now()` in a query is the board's.
    pub virtual_clock: bool,
    pub snapshot: Arc<Snapshot>,
    /// Side by side with `standings`.
    pub contracts: Vec<Arc<Figures>>,
    pub standings: Arc<Vec<ContractStanding>>,
    /// By subscription.
    pub topics: BTreeMap<Arc<str>, Arc<TopicProgress>>,
    pub gauges: Arc<[Gauges]>,
    /// Those that `--discover` has found.
    pub cluster_topics: Arc<[String]>,
    /// What the last reload refused.
    pub load_errors: Arc<[Mistake]>,
    /// The tables that alerting fills.
    pub alert_tables: Arc<[(&'static str, RecordBatch)]>,
}

impl Board {
    pub fn each_contract(&self) -> impl Iterator<Item = (&Figures, &ContractStanding)> + Clone {
        self.contracts.iter().map(AsRef::as_ref).zip(self.standings.iter())
    }

    pub fn request(self: &Arc<Self>, sql: &str) -> Query {
        let mut query = Query::new(sql, if self.virtual_clock { self.now } else { crate::time::now() });
        query.tables = Some(self.clone());
        query
    }

    pub async fn query(self: &Arc<Self>, sql: &str) -> Result<Answer, SqlError> {
        self.snapshot.clone().query(self.request(sql)).await
    }
}

impl ContractStanding {
    /// The worst of its objectives'.
    pub fn status(&self) -> Status {
        self.objectives.iter().map(|standing| standing.status).max().unwrap_or(Status::Skipped)
    }

    pub fn objective(&self, slo: &str) -> Option<&Standing> {
        self.objectives.iter().find(|standing| standing.objective.slo == slo)
    }
}
