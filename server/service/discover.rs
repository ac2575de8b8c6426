//! `--discover`: lists the cluster's topics, so that those without a contract show.

use std::time::Duration;

use super::Service;
use crate::clients::kafka;

const LIST_EVERY: Duration = Duration::from_secs(30);

impl Service {
    /// A listing that fails leaves the last one standing; the outage is `source.readable`'s to tell.
    pub(super) async fn discover(self: std::sync::Arc<Self>) {
        loop {
            let service = self.clone();
            let list = move || {
                let contracts = service.monitor.lock().definitions().contracts.clone();
                let settings =
                    kafka::settings(service.options.brokers.as_deref(), &service.options.config, &contracts).ok()?;
                let topics = stipule_source::kafka::list_topics(&settings).ok()?;
                service.monitor.lock().cluster_topics =
                    topics.into_iter().filter(|topic| !topic.starts_with('_')).collect();
                Some(())
            };
            let listed = tokio::task::spawn_blocking(list).await.ok().flatten();
            tokio::time::sleep(if listed.is_some() { LIST_EVERY } else { LIST_EVERY / 10 }).await;
        }
    }
}
