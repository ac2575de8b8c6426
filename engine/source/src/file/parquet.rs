//! Parquet files. Each row is written out as Avro, which has a type for each of Parquet's, so that it is a message
//! like any other: judged by the same decoder, and shown and masked the same way.

use std::collections::BTreeMap;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, AsArray, StructArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Decimal256Type, Float16Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, Time32MillisecondType, Time64MicrosecondType, Time64NanosecondType, TimeUnit,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType, UInt8Type, UInt16Type, UInt32Type,
    UInt64Type,
};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::basic::LogicalType;
use serde_json::{Value, json};
use stipule_decode::schema::avro::Schema;

use super::{FileError, Origin, Splitter, Window};

pub(super) const MAGIC: &[u8; 4] = b"PAR1";

pub(super) struct ParquetRows {
    /// `None` once it has ended.
    reader: Option<ParquetRecordBatchReader>,
    schema: Arc<Schema>,
    /// The rows that have been read from the file, and how many of them are handed out.
    batch: StructArray,
    at: usize,
    number: i64,
    total_rows: i64,
    progress: (Arc<AtomicU64>, Option<u64>),
}

/// The reader of Parquet may panic on a damaged file.
fn guarded<T, E: Into<FileError>>(read: impl FnOnce() -> Result<T, E>) -> Result<T, FileError> {
    catch_unwind(AssertUnwindSafe(read)).map_err(|_| FileError::Damaged)?.map_err(E::into)
}

impl ParquetRows {
    pub fn open(file: File, progress: (Arc<AtomicU64>, Option<u64>)) -> Result<Self, FileError> {
        // Without the writer's hints, each type of Parquet has one type in Arrow.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder = guarded(|| ParquetRecordBatchReaderBuilder::try_new_with_options(file, options))?;
        let leaves = builder.parquet_schema().columns().iter();
        let mut uuids = leaves.map(|leaf| matches!(leaf.logical_type_ref(), Some(LogicalType::Uuid)));
        let row = avro_type(&DataType::Struct(builder.schema().fields().clone()), "row", &mut uuids)?;
        let schema = Arc::new(Schema::parse(&row.to_string(), &BTreeMap::new())?);
        let total_rows = builder.metadata().file_metadata().num_rows();
        let reader = Some(guarded(|| builder.with_batch_size(1_024).build())?);
        Ok(Self {
            reader,
            schema,
            batch: StructArray::new_empty_fields(0, None),
            at: 0,
            number: 0,
            total_rows,
            progress,
        })
    }
}

impl Splitter for ParquetRows {
    fn split(&mut self, window: &mut Window) -> Result<(), FileError> {
        window.origin = Origin::Avro(self.schema.clone());
        while let Some(reader) = self.reader.as_mut().filter(|_| !window.is_full()) {
            if self.at < self.batch.len() {
                self.number += 1;
                window.rewrite(self.number, |out| {
                    out.extend(self.schema.single_object_header());
                    write(&self.batch, self.at, out);
                });
                self.at += 1;
                continue;
            }
            match guarded(|| reader.next().transpose())
                .map_err(|cause| FileError::AfterRow(self.number, cause.into()))?
            {
                Some(batch) => {
                    self.batch = batch.into();
                    self.at = 0;
                }
                None => self.reader = None,
            }
        }
        window.has_more = self.reader.is_some();
        let share = if window.has_more { self.number as f64 / self.total_rows.max(1) as f64 } else { 1.0 };
        self.progress.0.store((self.progress.1.unwrap_or(0) as f64 * share) as u64, Ordering::Relaxed);
        Ok(())
    }
}

/// The Avro type that [`write`] writes. `uuids` says of each leaf in turn whether it is a UUID.
fn avro_type(data_type: &DataType, path: &str, uuids: &mut dyn Iterator<Item = bool>) -> Result<Value, FileError> {
    let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
    let decimal = |precision: u8, scale: i8| json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale});
    let is_uuid = !data_type.is_nested() && uuids.next() == Some(true);
    let mut inner =
        |data_type: &DataType, path: &str| avro_type(data_type, path, uuids).map(|kind| json!([kind, "null"]));
    Ok(match data_type {
        DataType::Null => json!("null"),
        DataType::Boolean => json!("boolean"),
        DataType::UInt64 => decimal(20, 0),
        _ if data_type.is_integer() => json!("long"),
        DataType::Float16 | DataType::Float32 => json!("float"),
        DataType::Float64 => json!("double"),
        DataType::Utf8 => json!("string"),
        DataType::Binary => json!("bytes"),
        DataType::FixedSizeBinary(size) => {
            json!({"type": "fixed", "name": path, "size": size, "logicalType": is_uuid.then_some("uuid")})
        }
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => decimal(*precision, *scale),
        DataType::Date32 => logical("int", "date"),
        DataType::Time32(TimeUnit::Millisecond) => logical("int", "time-millis"),
        DataType::Time64(_) => logical("long", "time-micros"),
        DataType::Timestamp(unit, zone) if *unit != TimeUnit::Second => {
            let unit = if *unit == TimeUnit::Millisecond { "millis" } else { "micros" };
            logical("long", &format!("{}timestamp-{unit}", if zone.is_some() { "" } else { "local-" }))
        }
        DataType::Struct(fields) => {
            let field = |field: &Arc<arrow::datatypes::Field>| {
                inner(field.data_type(), &format!("{path}.{}", field.name()))
                    .map(|kind| json!({"name": field.name(), "type": kind}))
            };
            json!({"type": "record", "name": path, "fields": fields.iter().map(field).collect::<Result<Vec<_>, _>>()?})
        }
        DataType::List(item) => json!({"type": "array", "items": inner(item.data_type(), path)?}),
        DataType::Map(entry, _)
            if let DataType::Struct(pair) = entry.data_type()
                && !pair[0].data_type().is_nested() =>
        {
            inner(pair[0].data_type(), path)?;
            json!({"type": "map", "values": inner(pair[1].data_type(), path)?})
        }
        other => {
            return Err(FileError::UnknownType { path: path.trim_start_matches("row.").into(), kind: other.clone() });
        }
    })
}

fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut rest = ((value << 1) ^ (value >> 63)).cast_unsigned();
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

fn write_decimal(value: i128, out: &mut Vec<u8>) {
    let sign_bytes = (value ^ (value >> 127)).leading_zeros().saturating_sub(1) / 8;
    write_bytes(&value.to_be_bytes()[sign_bytes as usize..], out);
}

fn write_nullable(array: &dyn Array, row: usize, out: &mut Vec<u8>) {
    write_long(array.is_null(row).into(), out);
    if array.is_valid(row) {
        write(array, row, out);
    }
}

fn write(array: &dyn Array, row: usize, out: &mut Vec<u8>) {
    macro_rules! value {
        ($kind:ty) => {
            array.as_primitive::<$kind>().value(row)
        };
    }
    match array.data_type() {
        DataType::Boolean => out.push(array.as_boolean().value(row).into()),
        DataType::Int8 => write_long(value!(Int8Type).into(), out),
        DataType::Int16 => write_long(value!(Int16Type).into(), out),
        DataType::Int32 => write_long(value!(Int32Type).into(), out),
        DataType::Int64 => write_long(value!(Int64Type), out),
        DataType::UInt8 => write_long(value!(UInt8Type).into(), out),
        DataType::UInt16 => write_long(value!(UInt16Type).into(), out),
        DataType::UInt32 => write_long(value!(UInt32Type).into(), out),
        DataType::UInt64 => write_decimal(value!(UInt64Type).into(), out),
        DataType::Float16 => out.extend(value!(Float16Type).to_f32().to_le_bytes()),
        DataType::Float32 => out.extend(value!(Float32Type).to_le_bytes()),
        DataType::Float64 => out.extend(value!(Float64Type).to_le_bytes()),
        DataType::Utf8 => write_bytes(array.as_string::<i32>().value(row).as_bytes(), out),
        DataType::Binary => write_bytes(array.as_binary::<i32>().value(row), out),
        DataType::FixedSizeBinary(_) => out.extend_from_slice(array.as_fixed_size_binary().value(row)),
        DataType::Decimal128(..) => write_decimal(value!(Decimal128Type), out),
        DataType::Decimal256(..) => write_bytes(&value!(Decimal256Type).to_be_bytes(), out),
        DataType::Date32 => write_long(value!(Date32Type).into(), out),
        DataType::Time32(_) => write_long(value!(Time32MillisecondType).into(), out),
        DataType::Time64(TimeUnit::Microsecond) => write_long(value!(Time64MicrosecondType), out),
        DataType::Time64(_) => write_long(value!(Time64NanosecondType).div_euclid(1_000), out),
        DataType::Timestamp(TimeUnit::Millisecond, _) => write_long(value!(TimestampMillisecondType), out),
        DataType::Timestamp(TimeUnit::Microsecond, _) => write_long(value!(TimestampMicrosecondType), out),
        DataType::Timestamp(..) => write_long(value!(TimestampNanosecondType).div_euclid(1_000), out),
        DataType::Struct(_) => {
            for field in array.as_struct().columns() {
                write_nullable(field, row, out);
            }
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            write_items(&list.offsets()[row..], None, list.values(), out);
        }
        DataType::Map(..) => {
            let map = array.as_map();
            write_items(&map.offsets()[row..], Some(map.keys()), map.values(), out);
        }
        _ => {}
    }
}

/// The items between the first two `ends`. The keys of a map become text.
fn write_items(ends: &[i32], keys: Option<&dyn Array>, items: &dyn Array, out: &mut Vec<u8>) {
    if ends[1] > ends[0] {
        write_long((ends[1] - ends[0]).into(), out);
    }
    for item in ends[0] as usize..ends[1] as usize {
        if let Some(keys) = keys {
            write_bytes(arrow::util::display::array_value_to_string(keys, item).unwrap_or_default().as_bytes(), out);
        }
        write_nullable(items, item, out);
    }
    out.push(0);
}
