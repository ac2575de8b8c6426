//! The rows of a result that are yet to be sent.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, SchemaRef};
use bytes::BytesMut;
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};

use super::Error;
use super::encode::{ColumnWriter, without_nul};
use super::types::{Type, digits};
use super::wire::Wire;
use crate::service::access::Sending;

pub struct Cursor {
    /// The columns as the client knows them.
    pub told: SchemaRef,
    batches: VecDeque<RecordBatch>,
    sending: Option<Sending>,
}

/// No format stands for text, and one for all.
pub fn is_binary(formats: &[i16], place: usize) -> bool {
    formats.get(if formats.len() == 1 { 0 } else { place }) == Some(&1)
}

pub fn description(columns: &SchemaRef, formats: &[i16]) -> Result<RowDescription, Error> {
    if i16::try_from(columns.fields().len()).is_err() {
        return Err(Error::limit(format!("a result can have {} columns", i16::MAX)));
    }
    let field = |(place, field): (usize, &FieldRef)| {
        let packed = |(precision, scale): (u8, u8)| (i32::from(precision) << 16 | i32::from(scale)) + 4;
        let oid = Type::of(field.data_type()).oid();
        let modifier = digits(field.data_type()).map_or(-1, packed);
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
        let fits = |(own, told): (&FieldRef, &FieldRef)| {
            own.data_type().is_null() || Type::of(own.data_type()) == Type::of(told.data_type())
        };
        if told.fields().len() != columns.fields().len() || !columns.fields().iter().zip(told.fields()).all(fits) {
            // These are PostgreSQL's words, on which drivers prepare the statement again.
            return Err(Error::unsupported("cached plan must not change result type"));
        }
        Ok(Self { told, batches: batches.into(), sending })
    }

    pub fn has_ended(&self) -> bool {
        self.batches.is_empty()
    }

    /// Gives the number of rows that it sent.
    pub async fn send(&mut self, wire: &mut Wire, formats: &[i16], most: Option<usize>) -> Result<usize, Error> {
        let most = most.unwrap_or(usize::MAX);
        let mut sent = 0;
        while sent < most
            && let Some(batch) = self.batches.pop_front()
        {
            let count = batch.num_rows().min(most - sent);
            if count < batch.num_rows() {
                self.batches.push_front(batch.slice(count, batch.num_rows() - count));
            }
            tokio::task::block_in_place(|| self.put(&batch.slice(0, count), formats, wire))?;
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

    fn put(&self, batch: &RecordBatch, formats: &[i16], wire: &mut Wire) -> Result<(), Error> {
        let columns = batch.columns().iter().zip(self.told.fields());
        let columns: Result<Vec<_>, _> =
            columns.map(|(array, told)| ColumnWriter::new(array, Type::of(told.data_type()))).collect();
        let columns =
            columns.map_err(|error| Error::new("22003", format!("a value does not fit its type: {error}")))?;
        for row in 0..batch.num_rows() {
            let mut data = BytesMut::new();
            for (place, column) in columns.iter().enumerate() {
                column
                    .put(row, is_binary(formats, place), &mut data)
                    .map_err(|error| Error::limit(error.to_string()))?;
            }
            wire.put(DataRow::new(data, columns.len() as i16));
        }
        Ok(())
    }
}
