//! `--discover`: lists the cluster's topics, so that those without a contract show.

use std::time::Duration;

use super::ingestion::Ingestion;
use crate::clients::kafka;

const LIST_EVERY: Duration = Duration::from_secs(30);

impl Ingestion {
    /// A listing that fails leaves the last one status; the outage is `source.readable`'s to tell.
    pub(super) async fn discover(self: std::sync::Arc<Self>) {
        loop {
            let ingestion = self.clone();
            let listed = tokio::task::spawn_blocking(move || ingestion.list_topics()).await;
            let is_listed = matches!(listed, Ok(Ok(())));
            tokio::time::sleep(if is_listed { LIST_EVERY } else { LIST_EVERY / 10 }).await;
        }
    }

    fn list_topics(&self) -> anyhow::Result<()> {
        let definitions = self.service.status_snapshot().definitions.clone();
        let settings = kafka::settings(
            self.service.options.brokers.as_deref(),
            &self.service.options.config,
            &definitions.contracts,
        )?;
        let topics = stipule_source::kafka::list_topics(&settings)?;
        self.monitor.lock().cluster_topics = topics.into_iter().filter(|topic| !topic.starts_with('_')).collect();
        Ok(())
    }
}
