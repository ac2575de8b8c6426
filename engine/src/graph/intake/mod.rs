//! From raw batches to the first changes of the graph: decoding, the metadata columns, and all stateless work.

mod alternatives;
mod arrival;
mod metadata;
mod table;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use datafusion::common::ScalarValue;
use parking_lot::Mutex;
use stipule_decode::stream::timestamp_type;
use stipule_decode::{Column, ColumnType, Decoded, Decoder, Limits, Micros, RawBatch, StreamSpec};

use super::catalog::{Columns, batch};
use super::program::{Program, Work};
use crate::data::change::Change;
use crate::data::mask::Mask;
use crate::expr::scalar::Constant;
use crate::operator::Output;
use crate::plan::{ColumnShape, Shape};
pub(crate) use alternatives::Alternative;
use metadata::{Metadata, Selection};

/// The columns of `findings.NAME` before the metadata.
const FINDING_COLUMNS: [&str; 5] = ["kind", "field", "observed", "observed_type", "explanation"];

/// A declared stream.
pub(crate) struct Stream {
    pub spec: Arc<StreamSpec>,
    decoder: Arc<Decoder>,
    pub messages: (Columns, Shape),
    pub findings: (Columns, Shape),
    /// The paths of all that is sensitive in its messages.
    pub sensitive: String,
    /// The nodes that take its messages, its findings and, under an envelope, the changes of its table.
    pub entrances: [usize; 3],
    topic: Constant,
}

fn sensitive_paths(column: &Column, parent: &str, paths: &mut Vec<String>) {
    let path = format!("{parent}.{}", column.name);
    match &column.kind {
        _ if column.sensitive => paths.push(path),
        ColumnType::Struct(columns, _) => columns.iter().for_each(|column| sensitive_paths(column, &path, paths)),
        ColumnType::List(item) | ColumnType::Map(item) => sensitive_paths(item, &path, paths),
        _ => {}
    }
}

impl Stream {
    pub fn new(spec: StreamSpec, limits: &Limits) -> Result<Self, String> {
        let spec = Arc::new(spec);
        let decoder = Arc::new(Decoder::new(spec.clone(), limits).map_err(|error| error.to_string())?);
        let mut paths = Vec::new();
        spec.columns.iter().for_each(|column| sensitive_paths(column, "", &mut paths));
        paths.extend(spec.privacy.paths.iter().map(|path| format!(".{path}")));
        paths.sort();
        paths.dedup();
        let time_is_sensitive =
            paths.iter().any(|path| format!(".{}.", spec.event_time.join(".")).starts_with(&format!("{path}.")));
        let relation = |own: Vec<(String, DataType, ColumnShape)>| {
            // A field hides a metadata column of its name, which then takes another underscore.
            let free = |name: &str| {
                std::iter::successors(Some(name.to_owned()), |name| Some(format!("_{name}")))
                    .find(|name| own.iter().all(|(taken, ..)| taken != name))
            };
            let metadata = Metadata::ALL.map(|column| {
                let mask = match column {
                    Metadata::Key | Metadata::Json if !paths.is_empty() => Mask::Hidden,
                    Metadata::EventTime if time_is_sensitive => Mask::Hidden,
                    Metadata::Headers => spec.privacy.headers.clone().map_or(Mask::Clear, Mask::Headers),
                    Metadata::Payload => Mask::Payload(decoder.clone(), !paths.is_empty()),
                    _ => Mask::Clear,
                };
                (free(column.name()).unwrap_or_default(), column.data_type(), ColumnShape { mask, ..column.shape() })
            });
            let all = || own.iter().chain(&metadata);
            let shape = Shape {
                columns: all().map(|(.., shape)| shape.clone()).collect(),
                append_only: true,
                per_message: true,
                ..Shape::default()
            };
            (Columns::new(all().map(|(name, data_type, _)| (name.as_str(), data_type.clone())), &shape), shape)
        };
        let field = |column: &Column| {
            let shape = ColumnShape {
                few_values: column.few_values || matches!(column.kind, ColumnType::Boolean),
                ..ColumnShape::masked(Mask::of(column))
            };
            (column.name.clone(), column.kind.arrow_type(), shape)
        };
        let messages = relation(spec.columns.iter().map(field).collect());
        let finding = |name: &str| {
            let mask = if matches!(name, "observed" | "explanation") { Mask::Written } else { Mask::Clear };
            (name.to_owned(), DataType::Utf8, ColumnShape::masked(mask))
        };
        let mut findings = relation(FINDING_COLUMNS.map(finding).into());
        findings.1.columns.iter_mut().for_each(|column| column.ascending = false);
        let topic = Constant::new(ScalarValue::from(spec.topic.as_str()));
        Ok(Self { spec, decoder, messages, findings, sensitive: paths.join(" "), entrances: [0; 3], topic })
    }

    /// The columns of `messages.NAME` that `public.NAME` has too.
    pub fn public_columns(&self) -> Vec<usize> {
        let fields = self.spec.columns.len();
        let schema = &self.messages.0.schema;
        let metadata = (fields..)
            .zip(Metadata::ALL)
            .filter(|(index, column)| column.is_public() && schema.field(*index).name() == column.name());
        (0..fields).chain(metadata.map(|(index, _)| index)).collect()
    }

    /// The declared event time of each row, if one is declared.
    fn event_times(&self, decoded: &Decoded) -> Option<TimestampMicrosecondArray> {
        let (first, rest) = self.spec.event_time.split_first()?;
        let column = &decoded.columns[self.spec.columns.iter().position(|column| column.name == *first)?];
        let column = rest.iter().try_fold(column, |column, name| column.as_struct_opt()?.column_by_name(name))?;
        Some(arrow::compute::cast(column, &timestamp_type()).ok()?.as_primitive::<TimestampMicrosecondType>().clone())
    }
}

/// A raw batch, decoded for one stream.
pub(crate) struct Opened {
    pub stream: usize,
    pub raw: Arc<RawBatch>,
    decoded: Decoded,
    event_times: Option<TimestampMicrosecondArray>,
    /// For each message of a file, once [`Intake::arrive`] has run.
    file_arrivals: Vec<Micros>,
    /// For each message, whether it is this stream's, if several share them.
    share: Option<Vec<bool>>,
    /// The same messages for the other streams that share them.
    others: Vec<Opened>,
}

impl Opened {
    /// Its own stream, and those that share its messages.
    pub fn streams(&self) -> impl Iterator<Item = usize> {
        [self].into_iter().chain(&self.others).map(|opened| opened.stream)
    }
    pub fn arrivals(&self) -> &[Micros] {
        self.raw.kafka.as_ref().map_or(&self.file_arrivals, |kafka| &kafka.arrivals)
    }
}

/// Messages of one stream that are ready for the engine.
pub struct Batch {
    pub(crate) stream: usize,
    raw: Arc<RawBatch>,
    /// Which messages of `raw` these are. Their `_seq` counts up from `first_seq`.
    pub(crate) range: Range<usize>,
    pub(crate) first_seq: i64,
    pub(crate) work: Work,
    messages: Change,
    findings: Change,
    program: Arc<Program>,
}

impl Batch {
    /// The name of its stream.
    pub fn stream(&self) -> &str {
        &self.program.streams[self.stream].spec.name
    }

    /// The messages as they were read, which of them it holds, and the `_seq` of the first of those.
    pub fn raw(&self) -> (&RawBatch, Range<usize>, i64) {
        (&self.raw, self.range.clone(), self.first_seq)
    }

    /// Its rows of `messages.NAME`, **not masked**.
    pub fn messages(&self) -> RecordBatch {
        batch(&self.program.streams[self.stream].messages.0.schema, self.messages.clone())
    }

    /// Its rows of `findings.NAME`, **not masked**.
    pub fn findings(&self) -> RecordBatch {
        batch(&self.program.streams[self.stream].findings.0.schema, self.findings.clone())
    }
}

/// The part of the engine that reader threads share.
pub struct Intake {
    program: Arc<Program>,
    by_subscription: HashMap<String, Vec<usize>>,
    stamps: Mutex<Stamps>,
    /// No message of a file arrives after this.
    file_clock: Micros,
    /// By node, if only some are to be worked for.
    pub(crate) wanted: Option<Box<[bool]>>,
}

struct Stamps {
    next_seq: i64,
    /// By stream.
    file_frontiers: Vec<Option<Micros>>,
}

impl Intake {
    pub(crate) fn new(program: Arc<Program>, next_seq: i64, file_clock: Micros) -> Self {
        let mut by_subscription = HashMap::<_, Vec<_>>::new();
        for (id, stream) in program.streams.iter().enumerate() {
            by_subscription.entry(stream.spec.topic.clone()).or_default().push(id);
        }
        let stamps = Mutex::new(Stamps { next_seq, file_frontiers: vec![None; program.streams.len()] });
        Self { program, by_subscription, stamps, file_clock, wanted: None }
    }

    pub(crate) fn streams(&self) -> usize {
        self.program.streams.len()
    }

    pub(crate) fn streams_of(&self, subscription: &str) -> &[usize] {
        self.by_subscription.get(subscription).map_or(&[], Vec::as_slice)
    }

    /// Decodes a batch for each stream that reads it. Threads may do so in any order. It fails only while the schema
    /// registry gives no answer.
    pub(crate) fn open(&self, raw: &Arc<RawBatch>) -> Result<Vec<Opened>, String> {
        let open = |id: &usize| {
            let stream = &self.program.streams[*id];
            let decoded = stream.decoder.decode(raw).map_err(|error| error.to_string())?;
            Ok(Opened {
                stream: *id,
                raw: raw.clone(),
                event_times: stream.event_times(&decoded),
                decoded,
                file_arrivals: Vec::new(),
                share: None,
                others: Vec::new(),
            })
        };
        let opened = self.streams_of(&raw.subscription).iter().map(open).collect::<Result<Vec<_>, String>>()?;
        Ok(self.share_out(opened))
    }

    /// Gives the messages of a file their arrivals, and then that file's frontier. Called in the order of reading.
    pub(crate) fn arrive(&self, opened: &mut Opened) -> Option<Micros> {
        opened.raw.kafka.is_none().then(|| {
            let frontier = &mut self.stamps.lock().file_frontiers[opened.stream];
            let times = opened.event_times.as_ref().map(|times| (times, opened.decoded.messages.as_slice()));
            opened.file_arrivals = arrival::arrivals(times, opened.raw.len(), frontier, self.file_clock);
            for other in &mut opened.others {
                other.file_arrivals.clone_from(&opened.file_arrivals);
            }
            *frontier
        })?
    }

    /// Takes the numbers of the next messages. Called in the order of reading.
    pub(crate) fn number(&self, count: usize) -> i64 {
        let next = &mut self.stamps.lock().next_seq;
        std::mem::replace(next, *next + count as i64)
    }

    /// Adds the metadata to some messages, and does all the work on them that needs no state.
    pub(crate) fn prepare(&self, opened: &Opened, range: Range<usize>, first_seq: i64) -> Batch {
        let mut work = Work::default();
        let (messages, findings) = self.enter(opened, range.clone(), first_seq, &mut work);
        for other in &opened.others {
            self.enter(other, range.clone(), first_seq, &mut work);
        }
        self.program.run_stateless(&mut work, self.wanted.as_deref());
        let program = self.program.clone();
        Batch { stream: opened.stream, raw: opened.raw.clone(), range, first_seq, work, messages, findings, program }
    }

    /// Hands the rows of one stream to those that read them. Gives its messages and its findings.
    fn enter(&self, opened: &Opened, range: Range<usize>, first_seq: i64, work: &mut Work) -> (Change, Change) {
        let stream = &self.program.streams[opened.stream];
        let decoded = &opened.decoded;
        let within = |messages: &[u32]| {
            let before = |end: usize| messages.partition_point(|message| (*message as usize) < end);
            before(range.start)..before(range.end)
        };
        let change = |own: &[ArrayRef], messages: &[u32], rows: Range<usize>, event_times: Option<ArrayRef>| {
            let selection = Selection {
                stream,
                opened,
                messages: &messages[rows.clone()],
                event_times,
                seq_offset: first_seq - range.start as i64,
                batch: first_seq,
            };
            let own = own.iter().map(|column| column.slice(rows.start, rows.len()));
            let columns = own.chain(Metadata::ALL.map(|column| selection.column(column))).collect();
            opened.own_share(Change::inserts(columns, rows.len()), selection.messages)
        };
        let rows = within(&decoded.messages);
        let times = opened.event_times.as_ref().map(|times| Arc::new(times.slice(rows.start, rows.len())) as ArrayRef);
        let (messages, findings) = if opened.raw.earlier {
            let marks = metadata::marks("earlier", decoded.messages.len());
            (change(&decoded.columns, &[], 0..0, None), change(&marks, &decoded.messages, rows, times))
        } else {
            let found = &decoded.findings;
            let own = [&found.kinds, &found.fields, &found.observed, &found.observed_types, &found.explanations];
            let own = own.map(|column| Arc::new(column.clone()) as ArrayRef);
            let found_rows = within(&found.messages);
            let found_times = opened
                .event_times
                .as_ref()
                .map(|times| metadata::times_of(times, &decoded.messages, &found.messages[found_rows.clone()]));
            (
                change(&decoded.columns, &decoded.messages, rows, times),
                change(&own, &found.messages, found_rows, found_times),
            )
        };
        let table = decoded.changes.as_ref().filter(|_| !opened.raw.earlier).map(|changes| {
            let first_row = within(&decoded.messages).start;
            table::changes(changes, within(&changes.messages), &messages, first_row, &stream.public_columns())
        });
        for (entrance, change) in stream.entrances.iter().zip([&messages, &findings].into_iter().chain(&table)) {
            let mut output = Output::default();
            output.push(change.clone());
            self.program.pass_on(*entrance, output, work);
        }
        (messages, findings)
    }
}

/// The finding that says when a stream was first watched, from which an empty topic ages.
pub(crate) fn start_finding(at: Micros) -> Change {
    let at: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![at]).with_timezone("UTC"));
    let metadata = Metadata::ALL.map(|column| match column {
        Metadata::ArrivedAt | Metadata::EventTime => at.clone(),
        _ => arrow::array::new_null_array(&column.data_type(), 1),
    });
    Change::inserts(metadata::marks("start", 1).into_iter().chain(metadata).collect(), 1)
}
