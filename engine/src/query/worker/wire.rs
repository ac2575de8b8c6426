//! What passes between a server and its worker. Both are the same program, so this has no versions.
//!
//! A message is two frames, each after its length: JSON, and rows as an Arrow stream or nothing.

use std::io::{self, Read, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stipule_decode::Limits;

use crate::query::job::{Job, ResultHeader};
use crate::query::lineage::StoredColumn;
use crate::query::scan::ScanRequest;
use crate::sql::SqlError;

#[derive(Serialize, Deserialize)]
pub(super) enum ToWorker {
    Start { job: Job, limits: Limits, memory_bytes: usize },
    Found(usize),
    Part(Option<usize>),
    Refused(SqlError),
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromWorker {
    Find { catalog: Option<String>, schema: Option<String>, table: String },
    Read { request: ScanRequest, cursor: Option<usize> },
    Rows { bytes: usize },
    Done { parameters: usize, deciding: Vec<StoredColumn> },
    Failed(SqlError),
}

pub(super) type SentRows = Option<(SchemaRef, Vec<RecordBatch>)>;

impl ResultHeader {
    /// One schema, of the parameters and then the columns.
    pub(super) fn pack(&self) -> SchemaRef {
        Arc::new(Schema::new([&self.parameters[..], &self.schema.fields()[..]].concat()))
    }

    pub(super) fn unpack(packed: &Schema, parameters: usize, deciding: Vec<StoredColumn>) -> Self {
        let (parameters, columns) = packed.fields().split_at(parameters);
        Self { schema: Arc::new(Schema::new(columns.to_vec())), parameters: parameters.to_vec(), deciding }
    }
}

pub(super) fn send(to: &mut impl Write, message: &impl Serialize, rows: SentRows) -> io::Result<()> {
    let mut stream = Vec::new();
    if let Some((schema, batches)) = rows {
        let mut writer = StreamWriter::try_new(&mut stream, &schema).map_err(io::Error::other)?;
        for batch in &batches {
            writer.write(batch).map_err(io::Error::other)?;
        }
        writer.finish().map_err(io::Error::other)?;
    }
    let json = serde_json::to_vec(message)?;
    to.write_all(&[&json.len().to_ne_bytes()[..], &json, &stream.len().to_ne_bytes()].concat())?;
    to.write_all(&stream)?;
    to.flush()
}

pub(super) fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<(T, SentRows)> {
    let message = serde_json::from_slice(&frame(from)?)?;
    let mut stream = Buffer::from_vec(frame(from)?);
    let mut decoder = StreamDecoder::new();
    let mut batches = Vec::new();
    while !stream.is_empty() {
        batches.extend(decoder.decode(&mut stream).map_err(io::Error::other)?);
    }
    Ok((message, decoder.schema().zip(Some(batches))))
}

fn frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; size_of::<usize>()];
    from.read_exact(&mut length)?;
    let mut frame = vec![0; usize::from_ne_bytes(length)];
    from.read_exact(&mut frame)?;
    Ok(frame)
}
