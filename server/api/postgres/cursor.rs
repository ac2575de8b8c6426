//! The rows of a result that are yet to be sent.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, SchemaRef};
use bytes::{BufMut, BytesMut};
use pgwire::messages::copy::{CopyData, CopyDone, CopyOutResponse};
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};

use super::Error;
use super::copy::CopyFormat;
use super::encode::{ColumnWriter, without_nul};
use super::types::{Type, modifier};
use super::wire::Wire;
use crate::service::access::Sending;

pub struct Cursor {
    /// The columns as the client knows them.
    pub told: SchemaRef,
    batches: VecDeque<RecordBatch>,
    sending: Option<Sending>,
    /// The header of a `COPY`. PostgreSQL sends the binary one with the first row, and clients rely on that.
    unsent: BytesMut,
}

/// How rows are sent.
#[derive(Clone, Copy)]
pub enum Framing<'a> {
    /// With the formats of the columns.
    Rows(&'a [i16]),
    Copy(CopyFormat),
}

/// No format stands for text, and one for all.
pub fn is_binary(formats: &[i16], place: usize) -> bool {
    formats.get(if formats.len() == 1 { 0 } else { place }) == Some(&1)
}

fn width(columns: &SchemaRef) -> Result<i16, Error> {
    i16::try_from(columns.fields().len()).map_err(|_| Error::limit(format!("a result can have {} columns", i16::MAX)))
}

pub fn description(columns: &SchemaRef, formats: &[i16]) -> Result<RowDescription, Error> {
    width(columns)?;
    let field = |(place, field): (usize, &FieldRef)| {
        let oid = Type::of(field).oid();
        let modifier = modifier(field.data_type());
        FieldDescription::new(without_nul(field.name()), 0, 0, oid, -1, modifier, is_binary(formats, place).into())
    };
    Ok(RowDescription::new(columns.fields().iter().enumerate().map(field).collect()))
}

impl Cursor {
    pub fn new(
        columns: SchemaRef,
        told: Option<SchemaRef>,
        batches: Vec<RecordBatch>,
        sending: Option<Sending>,
    ) -> Result<Self, Error> {
        let told = told.unwrap_or_else(|| columns.clone());
        let fits = |(own, told): (&FieldRef, &FieldRef)| own.data_type().is_null() || Type::of(own) == Type::of(told);
        if told.fields().len() != columns.fields().len() || !columns.fields().iter().zip(told.fields()).all(fits) {
            // These are PostgreSQL's words, on which drivers prepare the statement again.
            return Err(Error::unsupported("cached plan must not change result type"));
        }
        Ok(Self { told, batches: batches.into(), sending, unsent: BytesMut::new() })
    }

    pub fn has_ended(&self) -> bool {
        self.batches.is_empty()
    }

    /// Sends all rows as the data of a `COPY`, and gives their number.
    pub async fn copy(&mut self, wire: &mut Wire, format: CopyFormat) -> Result<usize, Error> {
        let width = width(&self.told)?;
        let code = i8::from(format == CopyFormat::Binary);
        wire.put(CopyOutResponse::new(code, width, vec![code.into(); self.told.fields().len()]));
        self.unsent = format.header(self.told.fields().iter().map(|field| without_nul(field.name())));
        let rows = self.send(wire, Framing::Copy(format), None).await?;
        self.unsent.put(format.trailer());
        if !self.unsent.is_empty() {
            wire.put(CopyData::new(self.unsent.split().freeze()));
        }
        wire.put(CopyDone::new());
        Ok(rows)
    }

    /// Gives the number of rows that it sent.
    pub async fn send(&mut self, wire: &mut Wire, framing: Framing<'_>, most: Option<usize>) -> Result<usize, Error> {
        let most = most.unwrap_or(usize::MAX);
        let mut sent = 0;
        while sent < most
            && let Some(batch) = self.batches.pop_front()
        {
            let count = batch.num_rows().min(most - sent);
            if count < batch.num_rows() {
                self.batches.push_front(batch.slice(count, batch.num_rows() - count));
            }
            tokio::task::block_in_place(|| self.put(&batch.slice(0, count), framing, wire))?;
            sent += count;
            if wire.is_full() {
                wire.flush().await?;
            }
        }
        if self.has_ended() {
            self.sending = None;
        }
        Ok(sent)
    }

    fn put(&mut self, batch: &RecordBatch, framing: Framing<'_>, wire: &mut Wire) -> Result<(), Error> {
        let columns = batch.columns().iter().zip(self.told.fields());
        let columns: Result<Vec<_>, _> =
            columns.map(|(array, told)| ColumnWriter::new(array, Type::of(told))).collect();
        let columns =
            columns.map_err(|error| Error::new("22003", format!("a value does not fit its type: {error}")))?;
        for row in 0..batch.num_rows() {
            let mut data = self.unsent.split();
            match framing {
                Framing::Rows(formats) => put_values(&columns, row, formats, &mut data)?,
                Framing::Copy(CopyFormat::Binary) => {
                    data.put_i16(columns.len() as i16);
                    put_values(&columns, row, &[1], &mut data)?;
                }
                Framing::Copy(format) => data.put(format.line(columns.iter().map(|column| column.text_or_null(row)))),
            }
            match framing {
                Framing::Rows(_) => wire.put(DataRow::new(data, columns.len() as i16)),
                Framing::Copy(_) => wire.put(CopyData::new(data.freeze())),
            }
        }
        Ok(())
    }
}

fn put_values(columns: &[ColumnWriter], row: usize, formats: &[i16], data: &mut BytesMut) -> Result<(), Error> {
    for (place, column) in columns.iter().enumerate() {
        column.put(row, is_binary(formats, place), data).map_err(|error| Error::limit(error.to_string()))?;
    }
    Ok(())
}
