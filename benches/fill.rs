//! Fills a state folder as `stipule serve` would, without waiting for a broker or the clock. `benches/state.py` runs it.
//!
//!     fill CONTRACTS STATE                 reads the messages of the first contract from standard input
//!     fill CONTRACTS STATE DAYS MESSAGE    gives every contract one message a minute, up to now
//!
//! In MESSAGE, `$id` and `$time` are replaced. It prints a line of JSON after each checkpoint.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use chrono::{DateTime, SecondsFormat, Utc};
use parking_lot::{Mutex, RwLock};
use stipule_decode::raw::Payload;
use stipule_decode::{Limits, Micros, RawBatch, STACK_BYTES};
use stipule_engine::{StateFolder, Step};
use stipule_monitor::alerts::{AlertSettings, Alerts};
use stipule_monitor::contracts::{Definitions, RunOptions};
use stipule_monitor::{Assembly, Monitor, MonitorState};
use stipule_source::{FileSource, Reading, Source, SourceError};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CHECKPOINT_EVERY: Duration = Duration::from_secs(5);
/// The default on a machine of 16 GB.
const MEMORY_BUDGET_BYTES: usize = 8 << 30;
const MINUTE: Micros = 60_000_000;
const BATCH_MINUTES: i64 = 720;

/// Each reading is some hours of the next topic.
struct Minutes {
    topics: Vec<Arc<str>>,
    message: String,
    next_topic: usize,
    minute: i64,
    end_minute: i64,
}

impl Source for Minutes {
    fn read(&mut self) -> Result<Option<Reading>, SourceError> {
        if self.minute >= self.end_minute {
            return Ok(None);
        }
        let topic = self.topics[self.next_topic].clone();
        let mut batch = RawBatch { subscription: topic.clone(), topic, ..RawBatch::default() };
        let mut bytes = Vec::new();
        for minute in self.minute..self.minute + BATCH_MINUTES {
            let time = DateTime::from_timestamp_micros(minute * MINUTE).unwrap_or_default();
            let message = self.message.replace("$time", &time.to_rfc3339_opts(SecondsFormat::Secs, true));
            let start = bytes.len() as u32;
            bytes.extend_from_slice(message.replace("$id", &minute.to_string()).as_bytes());
            batch.payloads.push(Payload::At(start..bytes.len() as u32));
            batch.offsets.push(minute);
        }
        self.next_topic = (self.next_topic + 1) % self.topics.len();
        if self.next_topic == 0 {
            self.minute += BATCH_MINUTES;
        }
        Ok(Some(Reading { batches: vec![RawBatch { bytes: bytes.into(), ..batch }], progress: Vec::new() }))
    }
}

struct Gathered {
    state: MonitorState,
    messages: u64,
    /// For how long reading stood still.
    pause: Duration,
    view_bytes: usize,
}

struct Filler {
    monitor: Mutex<Monitor>,
    /// Shared by the lanes that are at work.
    loans: RwLock<()>,
    now: Micros,
}

impl Filler {
    fn take(&self, step: Step) {
        let Some(lane) = step.lane else { return };
        let _at_work = self.loans.read();
        let mut lent = self.monitor.lock().lend(lane, step);
        lent.run();
        self.monitor.lock().take_back(lent, self.now);
    }

    /// Does what `serve` does while it holds the readers up.
    fn gather(&self) -> Gathered {
        let _rest = self.loans.write();
        let mut monitor = self.monitor.lock();
        let started = Instant::now();
        let status = monitor.publish(self.now);
        let state = monitor.carry();
        let pause = started.elapsed();
        let view_bytes = status.snapshot.relations().map(|view| view.state_bytes()).max().unwrap_or(0);
        Gathered { state, messages: monitor.messages_taken(), pause, view_bytes }
    }

    /// Until the sender of `ended` is dropped, and once more.
    fn take_checkpoints(&self, folder: &StateFolder, ended: &Receiver<()>) -> anyhow::Result<()> {
        loop {
            let is_last = ended.recv_timeout(CHECKPOINT_EVERY) != Err(RecvTimeoutError::Timeout);
            let Gathered { state, messages, pause, view_bytes } = self.gather();
            folder.write(&state.into_checkpoint()?)?;
            let line = serde_json::json!({
                "messages": messages,
                "pause_seconds": pause.as_secs_f64(),
                "view_bytes": view_bytes,
                "folder_bytes": folder.disk_space()?.state_bytes,
            });
            println!("{line}");
            if is_last {
                return Ok(());
            }
        }
    }
}

fn fill() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [contracts, state, history @ ..] = &arguments[..] else { bail!("usage: fill CONTRACTS STATE [DAYS MESSAGE]") };
    let now = Utc::now().timestamp_micros();
    let limits = Limits::default();
    let definitions = Definitions::of(stipule_rules::load(&[PathBuf::from(contracts)], &Default::default()));
    let topics: Vec<Arc<str>> = definitions.contracts.iter().map(|contract| contract.topic().into()).collect();
    let assembly = Assembly::new(definitions, &limits, &RunOptions { live: true, ..RunOptions::default() }, now);
    ensure!(assembly.errors().count() == 0, "the contracts have mistakes, which `stipule lint` shows");
    let mut source: Box<dyn Source> = match history {
        [days, message] => {
            let end_minute = now / MINUTE;
            let minute = end_minute - days.parse::<i64>()? * 1_440;
            Box::new(Minutes { topics, message: message.clone(), next_topic: 0, minute, end_minute })
        }
        _ => Box::new(FileSource::open(Path::new("-"), topics.first().context("there is no contract")?, &limits)?),
    };
    let folder = StateFolder::open(Path::new(state), MEMORY_BUDGET_BYTES)?;
    let monitor = Monitor::new(assembly, Alerts::new(AlertSettings::default()), folder.storage().clone());
    let intake = monitor.intake(now);
    let filler = Filler { monitor: monitor.into(), loans: RwLock::default(), now };
    std::thread::scope(|scope| {
        let (reading, ended) = channel();
        let filler = &filler;
        let folder = &folder;
        let checkpoints = scope.spawn(move || filler.take_checkpoints(folder, &ended));
        intake.read_apart(&mut *source, 2, &|step| {
            filler.take(step);
            ControlFlow::Continue(())
        })?;
        drop(reading);
        checkpoints.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn main() -> anyhow::Result<()> {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(fill)?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
