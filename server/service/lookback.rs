//! The second reader, which reads the past for the rules that need it.

use std::ops::ControlFlow;
use std::time::Duration;

use stipule_source::kafka::KafkaSource;

use super::ingestion::Ingestion;
use crate::clients::kafka;
use crate::clock;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_secs(1);

impl Ingestion {
    pub(super) fn look_back(&self) {
        let mut has_failed = false;
        while !self.service.is_stopping() {
            let read = self.read_past();
            if let Some(error) = read.as_ref().err().filter(|_| !has_failed) {
                tracing::warn!("cannot read earlier messages: {error}; retrying");
            }
            has_failed = read.is_err();
            std::thread::sleep(if has_failed { RETRY_AFTER } else { LOOK_EVERY });
        }
    }

    fn read_past(&self) -> anyhow::Result<()> {
        let super::Options { config, brokers, threads, .. } = &self.service.options;
        let mut monitor = self.monitor.lock();
        let Some(past) = monitor.past_to_read() else { return Ok(()) };
        let mut settings = kafka::settings(brokers.as_deref(), config, &monitor.definitions().contracts)?;
        drop(monitor);
        settings.subscriptions = past.subscriptions;
        settings.resume = past.resume;
        settings.stop_at = past.stop_at;
        let mut source = KafkaSource::connect(settings, &config.limits)?;
        Ok(past.intake.read(&mut source, *threads, &|step| {
            let rest = self.loans.rest();
            let mut monitor = self.monitor.lock();
            let goes_on = monitor.take_past(step, clock::now());
            *self.held_back.lock() = monitor.held_back();
            parking_lot::MutexGuard::unlock_fair(monitor);
            parking_lot::MutexGuard::unlock_fair(rest);
            if goes_on && !self.service.is_stopping() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?)
    }
}
