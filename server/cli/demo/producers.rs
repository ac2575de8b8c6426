//! The demo's producers, and the faults that they act out once a minute.

use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use chrono::{SecondsFormat, Utc};
use fastrand::Rng;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord};
use serde_json::{Value, json};

use super::visitors::Visitors;

const TICK: Duration = Duration::from_millis(100);
const ROUND_SECONDS: u64 = 60;
const ORDERS_PER_TICK: u64 = 5;

/// Something that goes wrong during these seconds of each round.
struct DemoFault {
    seconds: Range<u64>,
    begins: &'static str,
    ends: &'static str,
}

const BAD_RELEASE: DemoFault = DemoFault {
    seconds: 6..20,
    begins: "Release 4.2.0 of the checkout reaches a third of its servers, and writes prices like \"$19.99\".",
    ends: "Release 4.2.0 is rolled back.",
};
const NEW_FIELD: DemoFault = DemoFault {
    seconds: 16..45,
    begins: "Payments gain a field, wallet, that their contract does not declare.",
    ends: "Payments drop the field again.",
};
const SILENCE: DemoFault = DemoFault {
    seconds: 24..42,
    begins: "The warehouse stops sending shipments.",
    ends: "The warehouse sends shipments again.",
};

struct Producers {
    kafka: BaseProducer,
    chance: Rng,
    last_id: u64,
    second: u64,
}

/// Produces until the other end of `stop` is dropped.
pub fn run(kafka: BaseProducer, mut visitors: Visitors, stop: &Receiver<()>) {
    let began = Instant::now();
    let mut producers = Producers { kafka, chance: Rng::new(), last_id: 0, second: 0 };
    while stop.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        let before = std::mem::replace(&mut producers.second, began.elapsed().as_secs() % ROUND_SECONDS);
        for fault in [BAD_RELEASE, NEW_FIELD, SILENCE] {
            match (fault.seconds.contains(&before), producers.has(&fault)) {
                (false, true) => super::say(&format!("» {}\n", fault.begins)),
                (true, false) => super::say(&format!("» {}\n", fault.ends)),
                _ => {}
            }
        }
        for _ in 0..ORDERS_PER_TICK {
            producers.order();
        }
        producers.payment();
        producers.shipment();
        visitors.catch_up(&producers.kafka);
        producers.kafka.poll(Duration::ZERO);
    }
}

impl Producers {
    fn has(&self, fault: &DemoFault) -> bool {
        fault.seconds.contains(&self.second)
    }

    fn order(&mut self) {
        let is_bad = self.has(&BAD_RELEASE) && self.chance.u8(..3) == 0;
        let price = self.pick([4.5, 19.99, 19.99, 34.95, 129.0]);
        let order = json!({
            "order_id": self.next_id(),
            "email": format!("shopper{}@example.org", self.chance.u32(..100_000)),
            "sku": format!("{}-{:05}", self.pick(["TOY", "BKS", "KIT"]), self.chance.u32(..100_000)),
            "quantity": self.chance.u8(1..5),
            "price": if is_bad { json!(format!("${price:.2}")) } else { json!(price) },
            "country": self.pick(["DE", "FR", "GB", "JP", "US", "US"]),
            "created_at": now(),
        });
        self.send("orders", if is_bad { "4.2.0" } else { "4.1.7" }, &order);
    }

    fn payment(&mut self) {
        let mut payment = json!({
            "payment_id": self.next_id(),
            "method": self.pick(["card", "card", "transfer", "voucher"]),
            "amount": f64::from(self.chance.u32(500..50_000)) / 100.0,
            "fee": 0.3,
            "paid_at": now(),
        });
        if self.has(&NEW_FIELD) {
            payment["wallet"] = json!(self.pick(["phone", "watch"]));
        }
        self.send("payments", "2.8.1", &payment);
    }

    fn shipment(&mut self) {
        let shipment = json!({
            "shipment_id": self.next_id(),
            "service": self.pick(["standard", "express"]),
            "weight": f64::from(self.chance.u32(1..200)) / 10.0,
            "shipped_at": now(),
        });
        if !self.has(&SILENCE) {
            self.send("shipments", "1.0.3", &shipment);
        }
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.chance.usize(..N)]
    }

    fn send(&self, topic: &str, app_version: &str, message: &Value) {
        let key = self.last_id.to_string();
        let payload = message.to_string();
        let headers = OwnedHeaders::new().insert(Header { key: "app_version", value: Some(app_version) });
        if let Err((error, _)) = self.kafka.send(BaseRecord::to(topic).key(&key).payload(&payload).headers(headers)) {
            tracing::warn!("the demo cannot write to {topic}: {error}");
        }
    }
}

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true)
}
