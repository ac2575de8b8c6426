//! Alertmanager's API v2: what is posted to each replica, and in which order.
//!
//! Alertmanager believes the request that reaches it last. So a resolution waits for a repeat that is on its way to the
//! same replica, or that repeat could raise the alert again. A page never waits. If it overtakes a repeat, another
//! repeat follows and has the last word.

mod alerts;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::select_ok;
use parking_lot::Mutex;
use serde_json::Value;
use stipule_monitor::alerts::{Notification, NotificationKind};
use tokio::sync::RwLock;

use super::http::{self, Http};
use super::{Failure, Request, Sender};
use crate::clock;
use crate::config::{self, Secret};
use alerts::KnownAlerts;

struct Replica {
    http: Http,
    token: Option<Secret>,
    /// A repeat holds this for writing, and a resolution for reading.
    order: RwLock<()>,
    /// A repeat waits for its turn. It will post what is known by then, so no second one is needed.
    has_repeat_waiting: AtomicBool,
}

impl Replica {
    fn post(&self, alerts: Vec<Value>) -> Request {
        let mut request = self.http.post(Value::from(alerts).to_string());
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        Box::pin(http::send(request))
    }
}

#[derive(Clone)]
pub struct Replicas(Vec<Arc<Replica>>);

impl Replicas {
    pub fn new(config: config::Alertmanager, timeout: Duration) -> anyhow::Result<Self> {
        let mut all = Vec::new();
        for base in &config.urls {
            let mut url = base.expose().clone();
            let path = url.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts").to_owned();
            url.set_path(&format!("{path}/api/v2/alerts"));
            all.push(Arc::new(Replica {
                http: Http::new(Secret::new(url), timeout)?,
                token: config.token.clone(),
                order: RwLock::new(()),
                has_repeat_waiting: AtomicBool::new(false),
            }));
        }
        Ok(Self(all))
    }

    pub fn post(&self, alerts: &[Value]) -> Request {
        self.ask_each(|replica| replica.post(alerts.to_vec()))
    }

    /// Is done when one has accepted, while the other requests go on. One that missed it catches up at the next repeat.
    fn ask_each(&self, request: impl Fn(&Arc<Replica>) -> Request) -> Request {
        let requests: Vec<_> = self.0.iter().map(request).collect();
        Box::pin(async move {
            let tasks = requests.into_iter().map(|request| {
                let task = tokio::spawn(request);
                Box::pin(async { task.await.unwrap_or_else(|_| Err(Failure::passing("the request was cancelled"))) })
            });
            select_ok(tasks).await?;
            Ok(())
        })
    }
}

pub struct Alertmanager {
    receiver: String,
    replicas: Replicas,
    /// A request that has had to wait reads this when its turn comes, so that it never posts what is out of date.
    known: Arc<Mutex<KnownAlerts>>,
}

impl Alertmanager {
    pub fn new(receiver: &str, config: config::Alertmanager, timeout: Duration) -> anyhow::Result<Self> {
        Ok(Self { receiver: receiver.to_owned(), replicas: Replicas::new(config, timeout)?, known: Arc::default() })
    }

    fn fire(&self, notification: &Notification) -> Request {
        let now = clock::now();
        let mut known = self.known.lock();
        let changed = known.update(notification, now);
        for replica in &self.replicas.0 {
            let is_repeating = replica.order.try_read().is_err();
            if is_repeating {
                self.repeat_to(replica);
            }
        }
        self.replicas.post(&known.these(&changed, now))
    }

    fn resolve(&self, notification: &Notification) -> Request {
        let changed = self.known.lock().update(notification, clock::now());
        self.replicas.ask_each(|replica| {
            let replica = Arc::clone(replica);
            let known = Arc::clone(&self.known);
            let changed = changed.clone();
            Box::pin(async move {
                let _turn = replica.order.read().await;
                let alerts = known.lock().these(&changed, clock::now());
                replica.post(alerts).await
            })
        })
    }

    fn repeat_to(&self, replica: &Arc<Replica>) {
        if replica.has_repeat_waiting.swap(true, Ordering::SeqCst) {
            return;
        }
        let replica = Arc::clone(replica);
        let known = Arc::clone(&self.known);
        let receiver = self.receiver.clone();
        tokio::spawn(async move {
            let _turn = replica.order.write().await;
            replica.has_repeat_waiting.store(false, Ordering::SeqCst);
            let alerts = known.lock().all(clock::now());
            if !alerts.is_empty()
                && let Err(failure) = replica.post(alerts).await
            {
                tracing::warn!("receiver {receiver}: cannot repeat its alerts: {}", failure.message);
            }
        });
    }
}

impl Sender for Alertmanager {
    fn send(&mut self, notification: &Notification) -> Request {
        match notification.kind {
            NotificationKind::Firing => self.fire(notification),
            NotificationKind::Resolved => self.resolve(notification),
            _ => self.replicas.post(&[alerts::one_off(notification, clock::now())]),
        }
    }

    fn recall(&mut self, firing: &[Notification]) {
        self.known.lock().replace(firing, clock::now());
    }

    fn repeat(&mut self) {
        if self.known.lock().is_empty() {
            return;
        }
        for replica in &self.replicas.0 {
            self.repeat_to(replica);
        }
    }
}
