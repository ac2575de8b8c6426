//! The fields of a contract that have a profile, and where their values are.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use stipule_decode::record::{Fields, put_bytes};
use stipule_rules::{Contract, Field, FieldType};
use xxhash_rust::xxh3::xxh3_64;

use crate::value::{ValueKind, put_word, read_word};

/// Of one contract, in the order of their declaration.
pub const MAX_FIELDS: usize = 1_000;

pub struct ProfiledField {
    pub path: String,
    /// As a contract spells it.
    pub type_name: String,
    pub kind: ValueKind,
    /// It is marked, or lies in a field that is.
    pub is_pii: bool,
    /// What is stored under this belongs to a field of this path and type.
    identity: u64,
    /// The place of the field that it lies in.
    parent: Option<usize>,
    /// Its name and its place among the fields of its object. An item has none.
    member: Option<(String, usize)>,
}

/// Each field comes after the one that it lies in.
#[derive(Default)]
pub struct Layout {
    pub fields: Vec<ProfiledField>,
    /// The contract has more than [`MAX_FIELDS`].
    pub is_partial: bool,
}

impl Layout {
    pub fn of(contract: &Contract) -> Self {
        let mut layout = Self::default();
        layout.add_members(&contract.fields, None, "");
        layout.fields.shrink_to_fit();
        layout
    }

    fn add_members(&mut self, fields: &[Field], parent: Option<usize>, prefix: &str) {
        for (place, field) in fields.iter().enumerate() {
            self.add(field, format!("{prefix}{}", field.name), parent, Some((field.name.clone(), place)));
        }
    }

    fn add(&mut self, field: &Field, path: String, parent: Option<usize>, member: Option<(String, usize)>) {
        let place = self.fields.len();
        if place == MAX_FIELDS {
            self.is_partial = true;
            return;
        }
        let type_name = field.kind.to_string();
        // A name may hold a dot, so a path alone does not tell `a.b` from `b` in `a`.
        let mut identity = Vec::new();
        put_word(parent.map_or(0, |parent| self.fields[parent].identity), &mut identity);
        put_bytes(path.as_bytes(), &mut identity);
        put_bytes(type_name.as_bytes(), &mut identity);
        let kind = ValueKind::of(&field.kind);
        let identity = xxh3_64(&identity);
        let is_pii = field.pii || parent.is_some_and(|parent| self.fields[parent].is_pii);
        self.fields.push(ProfiledField { path: path.clone(), type_name, kind, is_pii, identity, parent, member });
        match &field.kind {
            FieldType::Object { fields, .. } => self.add_members(fields, Some(place), &format!("{path}.")),
            FieldType::Array(item) | FieldType::Map(item) => self.add(item, format!("{path}[]"), Some(place), None),
            _ => {}
        }
    }

    /// The column of each field. The messages may be of an older version, in which a field is missing or has another type.
    pub(crate) fn columns(&self, messages: &StructArray) -> Vec<ArrayRef> {
        let mut columns = Vec::<ArrayRef>::with_capacity(self.fields.len());
        for field in &self.fields {
            let parent: &dyn Array = field.parent.map_or(messages, |parent| columns[parent].as_ref());
            let column = match &field.member {
                Some((name, place)) => member(parent, name, *place)
                    .and_then(|column| as_kind(column, field.kind))
                    .unwrap_or_else(|| Arc::new(NullArray::new(parent.len()))),
                None => match items(parent) {
                    Some(items) => as_kind(&items, field.kind).unwrap_or_else(|| Arc::new(NullArray::new(items.len()))),
                    None => Arc::new(NullArray::new(0)),
                },
            };
            columns.push(column);
        }
        columns
    }

    /// Stores something of each field, so that another layout can [read](Self::read_each) what it has in common.
    pub fn write_each<T>(&self, items: &[T], write: impl Fn(&T, &mut Vec<u8>)) -> Vec<u8> {
        let mut out = Vec::new();
        let mut own = Vec::new();
        for (field, item) in self.fields.iter().zip(items) {
            own.clear();
            write(item, &mut own);
            put_word(field.identity, &mut out);
            put_bytes(&own, &mut out);
        }
        out
    }

    /// A field that is new or has another type gets the default.
    pub fn read_each<T: Clone + Default>(
        &self,
        bytes: &[u8],
        read: impl Fn(&mut Fields<'_>) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut items = vec![T::default(); self.fields.len()];
        let mut from = Fields(bytes);
        let mut next = 0;
        while !from.0.is_empty() {
            let identity = read_word(&mut from)?;
            let own = from.bytes()?;
            let mut places = (next..self.fields.len()).chain(0..next);
            if let Some(place) = places.find(|place| self.fields[*place].identity == identity) {
                items[place] = read(&mut Fields(own))?;
                next = place + 1;
            }
        }
        Some(items)
    }
}

/// `place` is where it usually is.
fn member<'a>(object: &'a dyn Array, name: &str, place: usize) -> Option<&'a ArrayRef> {
    let object = object.as_struct_opt()?;
    match object.fields().get(place) {
        Some(field) if field.name() == name => Some(object.column(place)),
        _ => object.column_by_name(name),
    }
}

/// Those of an array, or the values of a map.
fn items(container: &dyn Array) -> Option<ArrayRef> {
    let (offsets, items) = match container.as_list_opt::<i32>() {
        Some(list) => (list.value_offsets(), list.values()),
        None => container.as_map_opt().map(|map| (map.value_offsets(), map.values()))?,
    };
    let start = *offsets.first()? as usize;
    Some(items.slice(start, *offsets.last()? as usize - start))
}

/// As rules over several versions do, it converts between numbers and text, and takes any other type for NULL.
fn as_kind(column: &ArrayRef, kind: ValueKind) -> Option<ArrayRef> {
    let wanted = match (kind, column.data_type()) {
        (ValueKind::Container, _)
        | (ValueKind::Opaque, DataType::Utf8 | DataType::Binary)
        | (ValueKind::Boolean, DataType::Boolean)
        | (ValueKind::Integer, DataType::Int32)
        | (ValueKind::Timestamp, DataType::Timestamp(..))
        | (ValueKind::Date, DataType::Date32)
        | (ValueKind::Time, DataType::Time64(_)) => return Some(column.clone()),
        (ValueKind::Text, _) => DataType::Utf8,
        (ValueKind::Integer, _) => DataType::Int64,
        (ValueKind::Double, _) => DataType::Float64,
        (ValueKind::Decimal { precision, scale }, _) => DataType::Decimal128(precision, scale.cast_signed()),
        _ => return None,
    };
    match column.data_type() {
        found if *found == wanted => Some(column.clone()),
        found if found.is_numeric() || *found == DataType::Utf8 => cast(column, &wanted).ok(),
        _ => None,
    }
}
