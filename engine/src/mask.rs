//! Keeps sensitive values, and all that is derived from them, out of whatever is shown.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::decode::{Decoder, MASK};
use crate::{Column, ColumnType};

/// How a column is shown.
#[derive(Clone, Default)]
pub(crate) enum Mask {
    #[default]
    Clear,
    /// Text is [`MASK`], and a value of any other type is NULL.
    Hidden,
    /// One for each field of a struct, or one for the items of a list or the values of a map.
    Within(Arc<[Mask]>),
    /// Raw payloads, shown as JSON text by their stream's decoder, with whether that stream has sensitive columns.
    Payload(Arc<Decoder>, bool),
}

impl Mask {
    pub fn of(column: &Column) -> Self {
        match &column.kind {
            _ if column.sensitive => Self::Hidden,
            _ if !column.holds_sensitive() => Self::Clear,
            ColumnType::Struct(fields, _) => Self::Within(fields.iter().map(Self::of).collect()),
            ColumnType::List(item) | ColumnType::Map(item) => Self::Within([Self::of(item)].into()),
            _ => Self::Hidden,
        }
    }

    pub fn hides_anything(&self) -> bool {
        !matches!(self, Self::Clear | Self::Payload(_, false))
    }

    /// The mask of a value computed from these.
    pub fn derived<'a>(from: impl IntoIterator<Item = &'a Self>) -> Self {
        if from.into_iter().any(Self::hides_anything) { Self::Hidden } else { Self::Clear }
    }

    /// The mask of a field, or with 0 of an item.
    pub fn child(&self, index: usize) -> Self {
        match self {
            Self::Within(children) => children.get(index).cloned().unwrap_or(Self::Hidden),
            other => Self::derived([other]),
        }
    }

    /// The mask of a column that holds values of both.
    pub fn either(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Payload(a, _), Self::Payload(b, _)) if Arc::ptr_eq(a, b) => self.clone(),
            (Self::Within(a), Self::Within(b)) if Arc::ptr_eq(a, b) => self.clone(),
            (Self::Clear, Self::Payload(..)) => other.clone(),
            (Self::Payload(..), Self::Clear) => self.clone(),
            _ => Self::derived([self, other]),
        }
    }

    pub fn shown_type(&self, data_type: &DataType) -> DataType {
        if matches!(self, Self::Payload(..)) { DataType::Utf8 } else { data_type.clone() }
    }

    /// The column as it may be shown. `schema_ids` go with payloads.
    pub fn apply(&self, column: &ArrayRef, schema_ids: Option<&ArrayRef>) -> ArrayRef {
        let masked = match self {
            Self::Clear => return column.clone(),
            Self::Hidden => hide_text(column),
            Self::Within(children) => within(column, children),
            Self::Payload(decoder, _) => cast(column, &DataType::BinaryView).ok().map(|payloads| {
                let ids = schema_ids.and_then(|ids| ids.as_string_opt::<i32>());
                let id = |row: usize| ids.filter(|ids| ids.is_valid(row)).map(|ids| ids.value(row));
                let shown = payloads.as_binary_view().iter().enumerate();
                Arc::new(shown.map(|(row, payload)| Some(decoder.show(payload?, id(row)))).collect::<StringArray>())
                    as _
            }),
        };
        masked.unwrap_or_else(|| new_null_array(&self.shown_type(column.data_type()), column.len()))
    }
}

fn hide_text(column: &ArrayRef) -> Option<ArrayRef> {
    let stars = || (0..column.len()).map(|row| column.is_valid(row).then_some(MASK)).collect::<StringArray>();
    column.data_type().is_string().then(|| cast(&stars(), column.data_type()).ok())?
}

fn within(column: &ArrayRef, children: &[Mask]) -> Option<ArrayRef> {
    let nulls = column.nulls().cloned();
    match column.data_type() {
        DataType::Struct(fields) if fields.len() == children.len() => {
            let columns = column.as_struct().columns().iter().zip(children);
            let masked = columns.map(|(column, mask)| mask.apply(column, None)).collect();
            Some(Arc::new(StructArray::try_new(fields.clone(), masked, nulls).ok()?))
        }
        DataType::List(item) => {
            let list = column.as_list::<i32>();
            let items = children.first()?.apply(list.values(), None);
            Some(Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), items, nulls).ok()?))
        }
        DataType::Map(entry, sorted) => {
            let map = column.as_map();
            let columns = vec![map.keys().clone(), children.first()?.apply(map.values(), None)];
            let entries = StructArray::try_new(map.entries().fields().clone(), columns, None).ok()?;
            Some(Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, nulls, *sorted).ok()?))
        }
        _ => None,
    }
}
