//! Queries on PostgreSQL's catalog. They run where other queries do and under the same limits, but not in DataFusion.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use stipule_pg_catalog::{Database, Error, Statement, Type, Value};

use super::parameter::Parameter;
use super::scan::BATCH_ROWS;
use crate::sql::{SqlError, SqlErrorKind};

/// The key in the metadata of a catalog query's column or parameter, whose value is the id of its PostgreSQL type.
pub const POSTGRES_TYPE: &str = "postgres_type";

/// How to answer a query if it turns out to read only PostgreSQL's catalog.
#[derive(Clone, Serialize, Deserialize)]
pub struct CatalogQuery {
    /// In PostgreSQL's dialect.
    pub sql: String,
    pub database: Arc<Database>,
}

impl CatalogQuery {
    /// The rows and the parameters' types, or nothing if the query is not for the catalog.
    pub(super) fn answer(
        &self,
        parameters: &[Parameter],
        plan_only: bool,
    ) -> Result<Option<(SendableRecordBatchStream, Vec<FieldRef>)>, SqlError> {
        let Some(statement) = Statement::parse(&self.sql).map_err(refusal)? else { return Ok(None) };
        let parameters: Vec<_> = parameters.iter().map(parameter).collect();
        let answer = match plan_only {
            true => statement.describe(&self.database, &parameters),
            false => statement.run(&self.database, &parameters),
        };
        let answer = answer.map_err(refusal)?;
        let schema =
            Arc::new(Schema::new(Vec::from_iter(answer.columns.iter().map(|(name, kind)| field(name, *kind)))));
        let batches: Vec<_> = answer.rows.chunks(BATCH_ROWS).map(|rows| Ok(batch(&schema, rows)?)).collect();
        let stream = Box::pin(RecordBatchStreamAdapter::new(schema, futures::stream::iter(batches)));
        Ok(Some((stream, answer.parameters.into_iter().map(|kind| field("", kind)).collect())))
    }
}

fn refusal(error: Error) -> SqlError {
    let kind = match error {
        Error::UnknownColumn(_) => SqlErrorKind::UnknownColumn,
        Error::UnknownRelation(_) => SqlErrorKind::UnknownRelation,
        Error::DivisionByZero => SqlErrorKind::DivisionByZero,
        Error::NotCatalog(_) | Error::Unsupported(_) | Error::Invalid(_) => SqlErrorKind::Invalid,
    };
    SqlError::new(kind, error.to_string())
}

fn parameter(own: &Parameter) -> stipule_pg_catalog::Parameter {
    stipule_pg_catalog::Parameter { value: as_text(&own.value), kind: own.sql_type.as_deref().and_then(Type::named) }
}

fn as_text(value: &Json) -> Value {
    match value {
        Json::Null => Value::Null,
        Json::String(text) => text.into(),
        Json::Array(items) => items.iter().map(as_text).collect(),
        other => other.to_string().into(),
    }
}

fn field(name: &str, kind: Type) -> FieldRef {
    let mut field = Field::new(name, data_type(kind), true);
    field.metadata_mut().insert(POSTGRES_TYPE.to_owned(), kind.oid().to_string());
    Arc::new(field)
}

fn data_type(kind: Type) -> DataType {
    match kind {
        Type::BOOL => DataType::Boolean,
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => DataType::Int64,
        Type::FLOAT4 | Type::FLOAT8 => DataType::Float64,
        Type::TIMESTAMPTZ => stipule_decode::stream::timestamp_type(),
        _ => kind.item().map_or(DataType::Utf8, |item| DataType::new_list(data_type(item), true)),
    }
}

fn batch(schema: &SchemaRef, rows: &[Vec<Value>]) -> Result<RecordBatch, ArrowError> {
    let column = |(place, field): (usize, &FieldRef)| {
        array(&rows.iter().map(|row| &row[place]).collect::<Vec<_>>(), field.data_type())
    };
    RecordBatch::try_new(schema.clone(), schema.fields().iter().enumerate().map(column).collect::<Result<_, _>>()?)
}

fn array(values: &[&Value], data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    let each = values.iter().copied();
    Ok(match data_type {
        DataType::Boolean => Arc::new(each.map(Value::as_boolean).collect::<BooleanArray>()),
        DataType::Int64 => Arc::new(each.map(Value::as_integer).collect::<Int64Array>()),
        DataType::Float64 => Arc::new(each.map(Value::as_real).collect::<Float64Array>()),
        DataType::List(item) => {
            let lists: Vec<_> = each.map(Value::as_array).collect();
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, <[Value]>::len)));
            let items = array(&lists.iter().flatten().copied().flatten().collect::<Vec<_>>(), item.data_type())?;
            Arc::new(ListArray::try_new(
                item.clone(),
                offsets,
                items,
                Some(lists.iter().map(Option::is_some).collect()),
            )?)
        }
        _ => {
            let texts: StringArray = each.map(|value| (!value.is_null()).then(|| value.to_string())).collect();
            cast_with_options(&texts, data_type, &CastOptions { safe: false, ..CastOptions::default() })?
        }
    })
}
