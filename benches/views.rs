//! What a view costs as its history grows. `docs/performance-views.md` has the method and the figures.
//!
//!     cargo bench --workspace --bench views [-- NAME]

use std::fmt::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::{Command, ExitCode};

use chrono::DateTime;
use parking_lot::Mutex;
use stipule_decode::{Column, ColumnType, Limits, StreamSpec};
use stipule_engine::{Builder, Engine, Intake, Name, Step, ViewSpec, ViewStatus};
use stipule_source::{FileSource, Reading, Source, SourceError};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The messages of a batch. Each batch moves the clock on, and is followed by a snapshot.
const BATCH: u64 = 1_000;
const MILLION: u64 = 1_000_000;
const MAX_GROWTH: f64 = 1.5;

const VIEWS: [(&str, &str); 3] = [
    (
        "aggregate",
        "SELECT region, count(*), sum(amount), avg(amount), max(amount) FROM orders
         WHERE ts > now() - INTERVAL '5 minutes' GROUP BY region",
    ),
    (
        "anti-join",
        "SELECT id FROM orders o
         WHERE ts BETWEEN now() - INTERVAL '5 minutes' AND now() - INTERVAL '1 minute' AND NOT EXISTS (
           SELECT 1 FROM shipments s WHERE s.id = o.id AND s.ts BETWEEN o.ts AND o.ts + INTERVAL '1 minute')",
    ),
    (
        "top-n",
        "SELECT region, id, amount FROM orders WHERE ts > now() - INTERVAL '5 minutes'
         QUALIFY row_number() OVER (PARTITION BY region ORDER BY amount DESC) <= 10",
    ),
];

/// What `unique` on a bigint compiles to.
fn unique(seconds: u64) -> String {
    format!(
        "SELECT id FROM (SELECT *, lag(_arrived_at) OVER (PARTITION BY id ORDER BY _seq) AS seen FROM orders)
         WHERE seen > _arrived_at - INTERVAL '{seconds} seconds'"
    )
}

fn cpu_seconds(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec` that lives through the call.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Known on Linux alone.
fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? * 1024.0)
}

/// Batches that are already in memory, as a broker's client hands them over.
struct Fetched(std::vec::IntoIter<Reading>);

impl Source for Fetched {
    fn read(&mut self) -> Result<Option<Reading>, SourceError> {
        Ok(self.0.next())
    }
}

/// Spreads numbers over all bigints, so that no index is filled in order.
fn scrambled(number: u64) -> u64 {
    number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 1
}

/// One second of a stream, at 1,000 messages a second. 99% of orders ship, 20 seconds after they were placed.
fn fetch(stream: &str, second: u64, file: &Path) -> Reading {
    let time = DateTime::from_timestamp(1_800_000_000 + second as i64, 0).unwrap().format("%FT%T").to_string();
    let (mut lines, mut random) = (String::new(), fastrand::Rng::with_seed(second));
    for milli in 0..BATCH {
        let late = if stream == "orders" { 0 } else { 20 * BATCH };
        let id = scrambled((second * BATCH + milli).wrapping_sub(late)) ^ u64::from(late > 0 && milli % 100 == 0);
        let (region, cents) = (random.u32(..50), random.u32(..1_000_000));
        let (whole, cents) = (cents / 100, cents % 100);
        let fields = format_args!(r#""id":{id},"region":"region-{region}","amount":{whole}.{cents:02}"#);
        writeln!(lines, r#"{{{fields},"ts":"{time}.{milli:03}Z"}}"#).unwrap();
    }
    std::fs::write(file, lines).unwrap();
    let mut source = FileSource::open(file, stream, &Limits::default()).unwrap();
    let mut all = Reading::default();
    while let Some(reading) = source.read().unwrap() {
        all.batches.extend(reading.batches);
    }
    all
}

fn stream(name: &str) -> StreamSpec {
    let column = |(name, kind): (&str, ColumnType)| {
        let mut column = Column::default();
        (column.name, column.kind) = (name.into(), kind);
        column
    };
    let amount = ColumnType::Decimal { precision: 10, scale: 2 };
    let columns =
        [("id", ColumnType::Bigint), ("region", ColumnType::String), ("amount", amount), ("ts", ColumnType::Timestamp)];
    let mut spec = StreamSpec::default();
    (spec.name, spec.topic, spec.event_time) = (name.into(), name.into(), vec!["ts".into()]);
    spec.columns = columns.map(column).into();
    spec
}

struct Run {
    engine: Engine,
    intake: Intake,
    streams: &'static [&'static str],
    file: tempfile::NamedTempFile,
    seconds: u64,
}

#[derive(Default)]
struct Cost {
    /// CPU seconds of all work, and of the part after decoding: operators, clock and snapshot.
    all: f64,
    core: f64,
    /// The most, over every batch.
    state_bytes: usize,
}

impl Run {
    fn new(sql: &str) -> Self {
        let streams: &[_] = if sql.contains("shipments") { &["orders", "shipments"] } else { &["orders"] };
        let (mut builder, mut view) = (Builder::new(&Limits::default(), None), ViewSpec::default());
        streams.iter().for_each(|name| builder.stream(stream(name)).unwrap());
        (view.name, view.sql) = (Name::new("public", "measured"), sql.into());
        let refused = builder.views(&[view]);
        assert!(refused.is_empty(), "{refused:?}");
        let (engine, file) = (builder.build(0), tempfile::NamedTempFile::new().unwrap());
        Self { intake: engine.intake(i64::MAX), engine, streams, file, seconds: 0 }
    }

    fn read(&mut self, messages: u64) -> Cost {
        const AT_A_TIME: u64 = 10;
        let (name, mut all) = (Name::new("public", "measured"), 0.0);
        let state = Mutex::new((&mut self.engine, Cost::default()));
        let sink = |mut step: Step| {
            let (engine, cost) = &mut *state.lock();
            let start = cpu_seconds(libc::CLOCK_THREAD_CPUTIME_ID);
            step.batches.iter_mut().for_each(|batch| engine.push(batch));
            engine.advance(&step.frontiers);
            let snapshot = engine.snapshot();
            cost.core += cpu_seconds(libc::CLOCK_THREAD_CPUTIME_ID) - start;
            let view = snapshot.find(&name).unwrap();
            assert_eq!((view.status(), view.errors().0), (&ViewStatus::Running, 0));
            cost.state_bytes = cost.state_bytes.max(view.state_bytes());
            ControlFlow::Continue(())
        };
        for _ in 0..messages / (BATCH * AT_A_TIME * self.streams.len() as u64) {
            let seconds = self.seconds..self.seconds + AT_A_TIME;
            self.seconds = seconds.end;
            let batches = seconds.flat_map(|second| self.streams.iter().map(move |stream| (stream, second)));
            let fetched: Vec<_> = batches.map(|(stream, second)| fetch(stream, second, self.file.path())).collect();
            let start = cpu_seconds(libc::CLOCK_PROCESS_CPUTIME_ID);
            self.intake.read(&mut Fetched(fetched.into_iter()), 1, &sink).unwrap();
            all += cpu_seconds(libc::CLOCK_PROCESS_CPUTIME_ID) - start;
        }
        Cost { all, ..state.into_inner().1 }
    }
}

/// Compares the million messages after the first million with those after the tenth.
fn growth(name: &str, sql: &str) -> bool {
    let mut run = Run::new(sql);
    let [early, late] = [(1, MILLION), (10, 8 * MILLION)].map(|(after, skipped)| {
        run.read(skipped);
        let (cost, snapshot, batches) = (run.read(MILLION), run.engine.snapshot(), (MILLION / BATCH) as f64);
        println!(
            "{name} after {after}M: {:.0} us a batch, {:.0} us of it in the core, {:.0} messages a CPU second, \
             {} bytes of state, {:.0} MB resident, {} rows",
            cost.all / batches * 1e6,
            cost.core / batches * 1e6,
            MILLION as f64 / cost.all,
            cost.state_bytes,
            resident_bytes().unwrap_or(f64::NAN) / 1e6,
            snapshot.find(&Name::new("public", "measured")).unwrap().row_count(),
        );
        cost
    });
    let ratios = [late.all / early.all, late.core / early.core, late.state_bytes as f64 / early.state_bytes as f64];
    println!("{name} grew by {:.2} in all, {:.2} in the core, {:.2} in state", ratios[0], ratios[1], ratios[2]);
    ratios[0].max(ratios[1]) <= MAX_GROWTH && ratios[2] <= 1.05
}

fn main() -> ExitCode {
    let holds = match std::env::args().skip(1).find(|argument| !argument.starts_with('-')).as_deref() {
        Some("unique") => growth("unique", &unique(300)),
        Some(name) => growth(name, VIEWS.iter().find(|view| view.0 == name).expect("no view has that name").1),
        // Each has a process of its own, so that its memory is its own.
        None => {
            let run =
                |name: &&str| Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success();
            VIEWS.map(|view| view.0).iter().chain(&["unique"]).filter(|name| !run(name)).count() == 0
        }
    };
    if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
