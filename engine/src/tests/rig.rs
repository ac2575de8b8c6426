//! An engine that a test feeds, whose clock it moves, and which it can restart from a checkpoint.

use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::buffer::Buffer;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use stipule_decode::raw::{KafkaColumns, Payload};
use stipule_decode::{Column, ColumnType, Limits, Micros, RawBatch, StreamSpec, Undeclared};

use crate::{Builder, Cells, Checkpoint, Engine, Frontiers, Name, Query, QueryResult, SqlError, StateFolder, ViewSpec};

pub const SECOND: Micros = 1_000_000;

#[derive(Default)]
pub struct Rig {
    pub limits: Limits,
    pub last_instant: Option<Micros>,
    pub streams: Vec<StreamSpec>,
    pub views: Vec<ViewSpec>,
    /// Built when it is first needed.
    engine: Option<Engine>,
    folder: Option<(StateFolder, tempfile::TempDir)>,
    now: Micros,
}

impl Rig {
    /// The views that are refused, by their places.
    pub fn build(&self) -> (Engine, Vec<(usize, Option<SqlError>)>) {
        let mut builder = Builder::new(&self.limits, self.last_instant);
        for stream in &self.streams {
            builder.stream(stream.clone()).unwrap();
        }
        let refused = builder.views(&self.views);
        (builder.build(self.now), refused)
    }

    /// Starts the engine, and gives the views that are refused.
    pub fn start(&mut self) -> Vec<(usize, Option<SqlError>)> {
        let (mut engine, refused) = self.build();
        engine.use_storage(self.folder().storage());
        self.engine = Some(engine);
        refused
    }

    pub fn has_started(&self) -> bool {
        self.engine.is_some()
    }

    pub fn engine(&mut self) -> &mut Engine {
        self.engine.as_mut().expect("the rig has started")
    }

    /// One batch of messages, each with its arrival.
    pub fn send(&mut self, topic: &str, messages: &[(Micros, impl AsRef<str>)]) {
        for mut batch in self.prepare(topic, messages) {
            self.engine().push(&mut batch);
        }
    }

    pub fn prepare(&mut self, topic: &str, messages: &[(Micros, impl AsRef<str>)]) -> Vec<crate::Batch> {
        let intake = self.engine().intake(Micros::MAX);
        let opened = intake.open(&Arc::new(raw_batch(topic, messages))).unwrap();
        opened.iter().map(|opened| intake.prepare(opened, 0..messages.len(), intake.number(messages.len()))).collect()
    }

    /// Moves the frontier of one stream, or of all.
    pub fn advance(&mut self, stream: Option<&str>, to: Micros) {
        self.now = self.now.max(to);
        match self.streams.iter().position(|spec| Some(spec.name.as_str()) == stream) {
            Some(stream) => self.engine().advance(&Frontiers(vec![(stream, to)])),
            None => self.engine().advance_all(to),
        }
    }

    pub fn checkpoint(&mut self) {
        let checkpoint = Checkpoint { engine: self.engine().save(), ..Checkpoint::default() };
        self.folder().write(&checkpoint).unwrap();
    }

    /// Writes a checkpoint, plans everything again and restores it. Gives the relations that lost their state.
    pub fn restart(&mut self) -> Vec<Name> {
        self.checkpoint();
        self.restore()
    }

    /// The same from a checkpoint that was stored.
    pub fn restart_from(&mut self, checkpoint: &std::path::Path) -> Vec<Name> {
        std::fs::copy(checkpoint, self.folder().path().join("checkpoint-000000001000")).unwrap();
        self.restore()
    }

    /// Its budget is so small that a dozen keys go to a file.
    pub fn folder(&mut self) -> &StateFolder {
        let open = || {
            let folder = tempfile::tempdir().unwrap();
            (StateFolder::open(folder.path(), 4_096).unwrap(), folder)
        };
        &self.folder.get_or_insert_with(open).0
    }

    pub fn restore(&mut self) -> Vec<Name> {
        self.start();
        let mut state = self.folder().read().unwrap().unwrap().engine;
        if state.is_of_first_release() {
            self.engine().upgrade(&mut state, |_| false);
        }
        self.engine().restore(&state, None).into_iter().map(|fresh| fresh.name).collect()
    }

    pub fn query(&mut self, sql: &str) -> Result<QueryResult, SqlError> {
        block_on(self.engine().snapshot().query(Query::new(sql, self.now)))
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

/// Runs the one case of this seed, and shrinks it if it fails. It writes no file.
pub fn runner(seed: u64) -> TestRunner {
    let rng_seed = RngSeed::Fixed(seed);
    TestRunner::new(Config {
        cases: 1,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 4_096,
        ..Config::default()
    })
}

/// Plans and expressions need more stack than a test's thread has.
pub fn on_deep_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(stipule_decode::STACK_BYTES).spawn(test).unwrap();
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// The messages end to end, as Kafka's are.
pub fn batch(messages: &[impl AsRef<[u8]>]) -> RawBatch {
    let mut raw = RawBatch::default();
    let mut bytes = Vec::new();
    for (offset, message) in (1..).zip(messages) {
        let start = bytes.len() as u32;
        bytes.extend_from_slice(message.as_ref());
        raw.payloads.push(Payload::At(start..bytes.len() as u32));
        raw.offsets.push(offset);
    }
    RawBatch { bytes: Buffer::from_vec(bytes), ..raw }
}

fn raw_batch(topic: &str, messages: &[(Micros, impl AsRef<str>)]) -> RawBatch {
    let len = messages.len();
    let arrivals: Vec<_> = messages.iter().map(|(arrival, _)| *arrival).collect();
    let kafka = KafkaColumns {
        topic_id: None,
        epochs: Default::default(),
        partitions: vec![0; len],
        timestamps: arrivals.clone().into(),
        arrivals,
        keys: BinaryArray::from_iter_values(vec![b"key"; len]),
        header_ends: vec![0; len + 1],
        header_names: BinaryArray::new_null(0),
        header_values: BinaryArray::new_null(0),
    };
    let payloads: Vec<_> = messages.iter().map(|(_, message)| message.as_ref()).collect();
    let offsets = (0..len as i64).collect();
    RawBatch { subscription: topic.into(), topic: topic.into(), offsets, kafka: Some(kafka), ..batch(&payloads) }
}

pub fn view(name: &str, sql: &str) -> ViewSpec {
    ViewSpec { name: Name::new("public", name), sql: sql.into(), ..ViewSpec::default() }
}

/// A stream from its columns, written as `id bigint, email string pii, tags array string, ship (zip int few)`.
pub fn stream(name: &str, columns: &str) -> StreamSpec {
    let spaced = columns.replace('(', " ( ").replace(')', " ) ").replace(',', " , ");
    let columns = fields(&mut spaced.split_whitespace().peekable());
    StreamSpec { name: name.into(), topic: name.into(), columns, ..StreamSpec::default() }
}

type Words<'a> = std::iter::Peekable<std::str::SplitWhitespace<'a>>;

fn fields(words: &mut Words<'_>) -> Vec<Column> {
    let mut columns = Vec::new();
    while let Some(name) = words.next().filter(|word| *word != ")") {
        columns.push(column(name, words));
        words.next_if_eq(&",");
    }
    columns
}

fn column(name: &str, words: &mut Words<'_>) -> Column {
    let kind = match words.next().unwrap() {
        "string" => ColumnType::String,
        "boolean" => ColumnType::Boolean,
        "int" => ColumnType::Int,
        "bigint" => ColumnType::Bigint,
        "double" => ColumnType::Double,
        "decimal" => ColumnType::Decimal { precision: 10, scale: 2 },
        "timestamp" => ColumnType::Timestamp,
        "date" => ColumnType::Date,
        "time" => ColumnType::Time,
        "bytes" => ColumnType::Bytes,
        "array" => ColumnType::List(column("", words).into()),
        "map" => ColumnType::Map(column("", words).into()),
        "(" => ColumnType::Struct(fields(words), Undeclared::Note),
        other => panic!("no type is called {other}"),
    };
    let sensitive = words.next_if_eq(&"pii").is_some();
    let few_values = words.next_if_eq(&"few").is_some();
    Column { name: name.into(), kind, sensitive, few_values, ..Column::default() }
}

/// Each row as the text of its cells.
pub fn texts(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let rows = |batch: &RecordBatch| {
        let columns: Vec<_> = batch.columns().iter().map(Cells::new).collect();
        let row = |row| columns.iter().map(|cells| cells.text(row).unwrap_or_else(|| "NULL".into())).collect();
        (0..batch.num_rows()).map(row).collect::<Vec<_>>()
    };
    batches.iter().flat_map(rows).collect()
}
