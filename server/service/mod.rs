//! A monitor that runs for good: its reader threads, its clock, its checkpoints and its HTTP server.

pub mod access;
mod checkpoints;
mod discover;
pub mod enforce;
mod files;
mod lookback;
mod queries;
mod reload;
mod signals;

use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use stipule_decode::{Micros, STACK_BYTES};
use stipule_engine::{Paced, Workers};
use stipule_rules::LoadOptions;
use stipule_source::kafka::{KafkaSource, Start};
use tokio::net::TcpListener;
use tokio::sync::{broadcast, watch};

use crate::alerts::{Alerts, Delivery, Notification};
use crate::clients::kafka;
use crate::config::Config;
use crate::monitor::{Assembly, Definitions, Monitor, Setting, StatusSnapshot};
use crate::time;
use access::{Access, Addresses};
use checkpoints::Checkpoints;
use enforce::Enforcers;
pub use queries::work_if_asked;
pub use reload::{Reloaded, assemble};

/// How often a status snapshot is published while views change, and how often while they do not.
const TICK: Duration = Duration::from_millis(25);
const IDLE_TICK: Micros = time::SECOND / 2;
/// How many status snapshots a follower of a view may fall behind before it is cut off.
const FOLLOWER_BACKLOG: usize = 128;

pub struct Options {
    pub paths: Vec<PathBuf>,
    pub load: LoadOptions,
    pub config: Config,
    pub brokers: Option<String>,
    pub from: Option<Start>,
    pub addresses: Addresses,
    /// Without a folder, nothing outlives the process.
    pub state: Option<PathBuf>,
    pub discover: bool,
    pub threads: usize,
}

/// Whoever started the service, if they want to follow it.
pub trait Audience: Sync {
    fn listening(&self, _address: SocketAddr) {}

    fn notified(&self, _notification: &Notification) {}
}

pub struct Silent;

impl Audience for Silent {}

/// What the threads and the handlers of requests share.
pub struct Service {
    pub options: Options,
    pub access: Access,
    workers: Arc<Workers>,
    /// Held for a batch or a tick at a time. Never wait for it on a thread of tokio's.
    pub monitor: Mutex<Monitor>,
    status_snapshot: RwLock<Arc<StatusSnapshot>>,
    status_snapshots: broadcast::Sender<Arc<StatusSnapshot>>,
    pub notifications: prometheus::IntCounterVec,
    pub checkpoints: Checkpoints,
    enforcers: Enforcers,
    /// Contracts that have been loaded anew, and wait for the readers to stop.
    next: Mutex<Option<Assembly>>,
    /// One reload at a time.
    reloading: Mutex<()>,
    /// The subscriptions that the monitor wants no messages of for now.
    held_back: Arc<Mutex<Vec<Arc<str>>>>,
    /// Contracts have been loaded anew, so what waits to be sent may have to be masked.
    is_reloaded: AtomicBool,
    /// The readers are to stop, for good or for a reload.
    interrupted: AtomicBool,
    stopping: watch::Sender<bool>,
}

impl Service {
    pub fn status_snapshot(&self) -> Arc<StatusSnapshot> {
        self.status_snapshot.read().clone()
    }

    /// Every status snapshot from now on.
    pub fn follow(&self) -> broadcast::Receiver<Arc<StatusSnapshot>> {
        self.status_snapshots.subscribe()
    }

    /// Call with the monitor held, so that status snapshots come in order.
    pub fn show(&self, status_snapshot: Arc<StatusSnapshot>) {
        // Nobody may be following.
        let _ = self.status_snapshots.send(status_snapshot.clone());
        *self.status_snapshot.write() = status_snapshot;
    }

    /// Acknowledges or silences. The change is in the views when this returns, and is checkpointed at once.
    pub fn change_alerts<T>(&self, change: impl FnOnce(&mut Alerts, Micros) -> T) -> T {
        let (mut monitor, now) = (self.monitor.lock(), time::now());
        let changed = change(&mut monitor.alerts, now);
        self.show(monitor.publish(now));
        self.checkpoints.wake();
        changed
    }

    pub fn stop(&self) {
        self.stopping.send_replace(true);
        self.interrupted.store(true, Ordering::Release);
        self.checkpoints.wake();
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub fn stopped(&self) -> impl Future<Output = ()> + use<> {
        let mut stopping = self.stopping.subscribe();
        async move { drop(stopping.wait_for(|stopping| *stopping).await) }
    }

    /// Reads until the service stops. A reload starts the source anew, from the offsets that the engine has taken.
    fn read(&self) -> anyhow::Result<()> {
        let Options { config, brokers, threads, .. } = &self.options;
        while !self.is_stopping() {
            let (intake, mut settings, paces, contracts) = {
                let (mut monitor, mut next) = (self.monitor.lock(), self.next.lock());
                self.interrupted.store(false, Ordering::Release);
                if let Some(assembly) = next.take() {
                    monitor.reload(assembly, config);
                    self.is_reloaded.store(true, Ordering::Release);
                }
                monitor.start(time::now());
                self.show(monitor.publish(time::now()));
                let mut settings = kafka::settings(brokers.as_deref(), config, &monitor.definitions().contracts)?;
                settings.subscriptions = monitor.subscriptions();
                settings.resume = monitor.offsets();
                *self.held_back.lock() = monitor.held_back();
                (monitor.intake(Micros::MAX), settings, monitor.paces(), monitor.definitions().contracts.clone())
            };
            self.enforcers.prepare(&contracts, &config.deployment, &mut settings)?;
            let source = KafkaSource::connect(settings, &config.limits)?;
            let mut source = Paced::new(source, paces, self.held_back.clone(), time::now);
            intake.read(&mut source, *threads, &|step| {
                if !step.batches.is_empty() || !step.progress.is_empty() || step.waiting.is_some() {
                    let mut monitor = self.monitor.lock();
                    monitor.take(step, time::now(), &mut |batch, violations, stopped| {
                        self.enforcers.set_unjudged(batch.stream(), stopped);
                        self.enforcers.take(batch, violations)
                    });
                    *self.held_back.lock() = monitor.held_back();
                    parking_lot::MutexGuard::unlock_fair(monitor);
                }
                if self.interrupted.load(Ordering::Acquire) || self.is_stopping() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            })?;
        }
        Ok(())
    }

    /// Judges, alerts and publishes. It goes on whatever holds the readers up, which is how that gets told.
    fn tick(&self, mut delivery: Delivery, audience: &dyn Audience) {
        while !self.is_stopping() {
            std::thread::sleep(TICK);
            let (mut monitor, now) = (self.monitor.lock(), time::now());
            self.enforcers.take_late(&monitor.settle());
            if !monitor.has_news() && (0..IDLE_TICK).contains(&(now - self.status_snapshot().now)) {
                continue;
            }
            if self.is_reloaded.swap(false, Ordering::AcqRel) {
                delivery.refresh(&monitor.alerts);
            }
            let made = monitor.alert(now, false);
            // A crash before the next checkpoint would open these incidents, or send these pages, again.
            if delivery.exchange(&mut monitor.alerts) || !made.is_empty() {
                self.checkpoints.wake();
            }
            self.show(monitor.status_snapshot(now));
            drop(monitor);
            made.iter().for_each(|notification| audience.notified(notification));
        }
    }
}

fn setting(options: &Options) -> Setting {
    Setting { live: true, from: options.from, flink: options.config.flink.clone(), ..Setting::default() }
}

/// Stops the service when a thread ends, however it does: half a monitor must not pass for a whole one.
struct StopWhenDone<'a>(&'a Service);

impl Drop for StopWhenDone<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// The sockets that requests come in by.
pub struct Listeners {
    pub http: TcpListener,
    pub postgres: Option<TcpListener>,
}

/// Runs until a signal says to stop, and then takes a last checkpoint. `serve` spawns the tasks that answer requests.
pub fn run(options: Options, audience: &dyn Audience, serve: fn(&Arc<Service>, Listeners)) -> anyhow::Result<()> {
    let access = Access::new(&options.addresses, &options.config)?;
    let look = files::look_at(&options.paths, &[]);
    let assembly = assemble(
        Definitions::of(stipule_rules::load(&options.paths, &options.load)),
        &options.config,
        &setting(&options),
    )?;
    let (checkpoints, mut monitor) = Checkpoints::open(options.state.as_deref(), assembly, &options.config)?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let listener = runtime.block_on(access::bind(options.addresses.listen))?;
    let postgres = options.addresses.postgres.map(|address| runtime.block_on(access::bind(address))).transpose()?;
    monitor.alerts.link_by_default(listener.local_addr()?, options.config.tls.is_some());
    let delivery = Delivery::start(&options.config, &monitor.alerts, runtime.handle())?;
    let service = Arc::new(Service {
        status_snapshot: RwLock::new(monitor.publish(time::now())),
        monitor: Mutex::new(monitor),
        status_snapshots: broadcast::Sender::new(FOLLOWER_BACKLOG),
        notifications: delivery.counter(),
        enforcers: Enforcers::new(options.state.as_deref()),
        next: Mutex::default(),
        reloading: Mutex::default(),
        held_back: Arc::default(),
        is_reloaded: AtomicBool::new(false),
        interrupted: AtomicBool::new(false),
        stopping: watch::Sender::new(false),
        checkpoints,
        access,
        workers: queries::workers(&options.config.limits)?,
        options,
    });
    let address = listener.local_addr()?;
    runtime.block_on(async { signals::heed(service.clone()) })?;
    if let Some(listener) = &postgres {
        tracing::info!("the Postgres protocol is at {}", listener.local_addr()?);
    }
    runtime.block_on(async { serve(&service, Listeners { http: listener, postgres }) });
    tracing::info!(
        "watching {}; listening on {}://{address}",
        crate::text::counted(service.status_snapshot().contracts.len() as u64, "contract"),
        service.access.scheme()
    );
    if service.options.discover {
        runtime.spawn(service.clone().discover());
    }
    audience.listening(address);
    let read = std::thread::scope(|scope| {
        let (service, _stop) = (&*service, StopWhenDone(&service));
        let jobs: [(_, Box<dyn FnOnce() + Send>); 4] = [
            ("clock", Box::new(|| service.tick(delivery, audience))),
            ("checkpoints", Box::new(|| service.take_checkpoints())),
            ("reload", Box::new(|| service.watch_files(look))),
            ("lookback", Box::new(|| service.look_back())),
        ];
        for (name, job) in jobs {
            std::thread::Builder::new()
                .name(name.into())
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, move || (StopWhenDone(service), job()).1)?;
        }
        service.read()
    });
    let saved = service.checkpoint();
    runtime.shutdown_timeout(Duration::from_secs(1));
    read.and(saved)
}
