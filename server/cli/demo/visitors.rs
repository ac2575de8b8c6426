//! The demo's page views: a week with days and nights for stipule to learn, and a slump that began an hour ago.

use std::time::Duration;

use fastrand::Rng;
use rdkafka::producer::{BaseProducer, BaseRecord};
use serde_json::json;

use crate::clock;

pub const TOPIC: &str = "page_views";
const HOUR: f64 = 3_600.0;
const PAST_SECONDS: f64 = 7.25 * 24.0 * HOUR;
const SLUMP_SECONDS: f64 = 1.25 * HOUR;

pub struct Visitors {
    chance: Rng,
    /// In seconds since 1970.
    began_at: f64,
    next_at: f64,
}

fn now() -> f64 {
    stipule_monitor::time::seconds(clock::now())
}

impl Visitors {
    pub fn new() -> Self {
        Self { chance: Rng::with_seed(1), began_at: now(), next_at: now() - PAST_SECONDS }
    }

    /// The busiest time of day is that at which the demo began.
    fn per_hour(&self) -> f64 {
        let before = self.began_at - self.next_at;
        let usual = 130.0 + 100.0 * (before / (24.0 * HOUR) * std::f64::consts::TAU).cos();
        if before < SLUMP_SECONDS { usual / 5.0 } else { usual }
    }

    /// Writes the page views up to now, each with the time at which it happened.
    pub fn catch_up(&mut self, kafka: &BaseProducer) {
        while self.next_at < now() {
            let page = ["/", "/search", "/cart"][self.chance.usize(..3)];
            let payload = json!({"page": page, "referrer": self.chance.bool().then_some("search")}).to_string();
            let record = BaseRecord::<(), _>::to(TOPIC).payload(&payload).timestamp((self.next_at * 1_000.0) as i64);
            if let Err((error, _)) = kafka.send(record) {
                tracing::warn!("the demo cannot write to {TOPIC}: {error}");
            }
            kafka.poll(Duration::ZERO);
            self.next_at -= (1.0 - self.chance.f64()).ln() * HOUR / self.per_hour();
        }
    }
}
