//! Avro's binary encoding. A message is read with its writer's schema, and its fields go to the columns of their names.

mod fast_path;
pub mod json_form;

use super::binary::{Bindings, Cursor, Fault, JsonWriter, MAX_LEVELS, Member, utf8};
use super::json;
use crate::rows::columns::{self, Values};
use crate::rows::layout::ROOT;
use crate::schema::avro::{Field, Schema, Type};
use crate::value::moment::Moment;
use crate::value::scalar::WireScalar;

/// A place in a message.
#[derive(Clone, Copy)]
pub(crate) struct Datum<'a> {
    types: &'a [Type],
    cursor: Cursor<'a>,
    /// How many more items and records it may hold. These can take no bytes, so its size does not bound them.
    allowance: usize,
}

/// A value that has not been read yet.
#[derive(Clone, Copy)]
pub(crate) struct Unread<'a> {
    datum: Datum<'a>,
    kind: &'a Type,
}

impl Schema {
    /// The message that `bytes` start with.
    pub(crate) fn message<'a>(&'a self, bytes: &'a [u8]) -> Unread<'a> {
        let datum = Datum { types: &self.types, cursor: Cursor(bytes), allowance: 4 * bytes.len() + 4_096 };
        Unread { datum, kind: &self.types[self.root] }
    }

    /// What comes before a message of this schema in single-object encoding.
    pub fn single_object_header(&self) -> [u8; 10] {
        let mut header = [0xc3, 0x01, 0, 0, 0, 0, 0, 0, 0, 0];
        header[2..].copy_from_slice(&self.fingerprint.to_le_bytes());
        header
    }

    /// The length of the message that `bytes` start with.
    pub fn length(&self, bytes: &[u8]) -> Result<usize, Fault> {
        let Unread { mut datum, kind } = self.message(bytes);
        datum.write(kind, MAX_LEVELS, &mut JsonWriter::new(None))?;
        Ok(bytes.len() - datum.cursor.0.len())
    }
}

impl<'a> Unread<'a> {
    /// A whole message as JSON.
    pub fn write(mut self, levels: usize, out: &mut JsonWriter) -> Result<(), Fault> {
        self.datum.write(self.kind, levels.min(MAX_LEVELS), out)?;
        self.datum.ended()
    }

    /// The fields of a whole message that have these names and are not null.
    pub fn members<const N: usize>(
        mut self,
        names: [&str; N],
        levels: usize,
    ) -> Result<[Option<Member<'a, Self>>; N], Fault> {
        let Type::Record(fields) = self.datum.branch(self.kind)? else { return Err(Fault::NotRecord) };
        let mut found = [const { None }; N];
        for Field { name, kind, .. } in fields {
            let kind = self.datum.branch(&self.datum.types[*kind])?;
            let mut datum = self.datum;
            self.datum.write(kind, levels.min(MAX_LEVELS), &mut JsonWriter::new(None))?;
            if let Some(place) = names.iter().position(|wanted| wanted == name)
                && !matches!(kind, Type::Null)
            {
                datum.cursor.0 = &datum.cursor.0[..datum.cursor.0.len() - self.datum.cursor.0.len()];
                let text = { datum }.scalar(kind)?.and_then(Member::of);
                found[place] = text.or(Some(Member::Other(Self { datum, kind })));
            }
        }
        self.datum.ended().map(|()| found)
    }

    /// Reads a record as the next row.
    pub fn read(mut self, reader: &mut json::Reader, bindings: &mut Bindings) -> Result<(), Fault> {
        let kind = self.datum.branch(self.kind)?;
        let row = reader.rows.next_row();
        if !matches!(kind, Type::Record(_) | Type::Map(_)) {
            return Err(Fault::NotRecord);
        }
        let mut row_reader = RowReader { datum: self.datum, reader, bindings };
        row_reader.value(kind, ROOT, row)?;
        row_reader.datum.ended()
    }
}

impl<'a> Datum<'a> {
    fn ended(&self) -> Result<(), Fault> {
        if self.cursor.0.is_empty() { Ok(()) } else { Err(Fault::TrailingBytes) }
    }

    #[inline(always)]
    fn spend(&mut self, parts: u64) -> Result<(), Fault> {
        self.allowance = usize::try_from(parts)
            .ok()
            .and_then(|parts| self.allowance.checked_sub(parts))
            .ok_or(Fault::TooManyItems)?;
        Ok(())
    }

    /// The type of the value itself: for a union, the branch that it takes.
    #[inline(always)]
    fn branch(&mut self, kind: &'a Type) -> Result<&'a Type, Fault> {
        let Type::Union(branches) = kind else { return Ok(kind) };
        let branch = usize::try_from(self.cursor.zigzag()?).ok().and_then(|index| branches.get(index));
        Ok(&self.types[*branch.ok_or(Fault::UnknownBranch)?])
    }

    #[inline(always)]
    fn bytes(&mut self, size: Option<u64>) -> Result<&'a [u8], Fault> {
        if let Some(size) = size { self.cursor.take(size) } else { self.cursor.counted() }
    }

    #[inline(always)]
    fn int(&mut self) -> Result<i32, Fault> {
        self.cursor.zigzag()?.try_into().map_err(|_| Fault::IntOverflow)
    }

    /// Reads a value, unless it is null or holds others.
    #[inline(always)]
    fn scalar(&mut self, kind: &'a Type) -> Result<Option<WireScalar<'a>>, Fault> {
        let whole = |count, time| match time {
            Some((unit, meaning)) => WireScalar::Moment(Moment { count, unit, meaning }),
            None => WireScalar::Integer(count),
        };
        Ok(Some(match kind {
            Type::String => WireScalar::Text(utf8(self.cursor.counted()?)?),
            Type::Int(time) => whole(self.int()?.into(), *time),
            Type::Long(time) => whole(self.cursor.zigzag()?, *time),
            Type::Boolean => match self.cursor.array()? {
                &[value @ (0 | 1)] => WireScalar::Boolean(value == 1),
                _ => return Err(Fault::InvalidBoolean),
            },
            Type::Float => WireScalar::Float(f32::from_le_bytes(*self.cursor.array()?)),
            Type::Double => WireScalar::Double(f64::from_le_bytes(*self.cursor.array()?)),
            Type::Bytes(size) => WireScalar::Bytes(self.bytes(*size)?),
            Type::Decimal { size, scale } => WireScalar::Decimal(self.bytes(*size)?, *scale),
            Type::VariableDecimal => {
                let scale = self.int()?;
                WireScalar::Decimal(self.cursor.counted()?, scale)
            }
            Type::Uuid => WireScalar::Uuid(self.cursor.array()?),
            Type::Enum(symbols) => {
                let symbol = usize::try_from(self.cursor.zigzag()?).ok().and_then(|index| symbols.get(index));
                WireScalar::Text(symbol.ok_or(Fault::UnknownSymbol)?.as_bytes())
            }
            Type::Null | Type::Array(_) | Type::Map(_) | Type::Union(_) | Type::Record(_) => return Ok(None),
        }))
    }

    /// The number of items in the next block of an array or map, or 0 at its end.
    fn block(&mut self) -> Result<u64, Fault> {
        let count = self.cursor.zigzag()?;
        if count < 0 {
            // The size of the block, for readers that skip it unchecked.
            self.cursor.zigzag()?;
        }
        self.spend(count.unsigned_abs()).map(|()| count.unsigned_abs())
    }

    /// Reads a value as JSON, and gives its JSON type.
    fn write(&mut self, kind: &'a Type, levels: usize, out: &mut JsonWriter) -> Result<&'static str, Fault> {
        let kind = self.branch(kind)?;
        if let Some(scalar) = self.scalar(kind)? {
            return out.scalar(scalar).map(|()| scalar.json_type());
        }
        let inner = levels.checked_sub(1).ok_or(Fault::TooDeep);
        match kind {
            Type::Record(fields) => {
                self.spend(1)?;
                out.raw("{")?;
                for Field { name, kind, .. } in fields {
                    out.part(Some(name.as_bytes()))?;
                    self.write(&self.types[*kind], inner?, out)?;
                }
                out.raw("}").map(|()| "object")
            }
            Type::Array(item) | Type::Map(item) => {
                let is_map = matches!(kind, Type::Map(_));
                out.raw(if is_map { "{" } else { "[" })?;
                while let count @ 1.. = self.block()? {
                    for _ in 0..count {
                        out.part(if is_map { Some(utf8(self.cursor.counted()?)?) } else { None })?;
                        self.write(&self.types[*item], inner?, out)?;
                    }
                }
                if is_map { out.raw("}").map(|()| "object") } else { out.raw("]").map(|()| "array") }
            }
            _ => out.raw("null").map(|()| "null"),
        }
    }
}

struct RowReader<'a, 'f, 'r, 'n> {
    datum: Datum<'a>,
    reader: &'f mut json::Reader<'r, 'n>,
    bindings: &'f mut Bindings,
}

impl<'a> RowReader<'a, '_, '_, '_> {
    #[inline(always)]
    fn value(&mut self, kind: &'a Type, node: usize, row: usize) -> Result<(), Fault> {
        let kind = self.datum.branch(kind)?;
        self.reader.rows.builders[node].reach(row);
        match self.datum.scalar(kind)? {
            Some(scalar) => self.reader.put(node, row, scalar)?,
            None if matches!(kind, Type::Null) => self.reader.rows.null(node, row),
            None => return self.nested(kind, node, row),
        }
        Ok(())
    }

    fn nested(&mut self, kind: &'a Type, node: usize, row: usize) -> Result<(), Fault> {
        if self.reader.binary_levels(node) == 0 {
            return Err(Fault::TooDeep);
        }
        let start = self.datum;
        match (kind, &self.reader.rows.builders[node].values) {
            (Type::Record(fields), Values::Struct) => return self.record(fields, node, row),
            (Type::Array(item), Values::List(_)) | (Type::Map(item), Values::Map(..)) => {
                if self.items(&self.datum.types[*item], matches!(kind, Type::Map(_)), node)? {
                    return Ok(());
                }
                columns::truncate(self.reader.rows.nodes, &mut self.reader.rows.builders, node, row);
                self.datum = start;
            }
            _ => {}
        }
        let mut out = JsonWriter::new(Some(self.reader.rows.limit_bytes));
        self.datum.write(kind, self.reader.binary_levels(node), &mut out)?;
        Ok(self.reader.transcoded(&out.text, node, row)?)
    }

    fn record(&mut self, fields: &'a [Field], node: usize, row: usize) -> Result<(), Fault> {
        let first = self.bindings.bind(self.reader.rows.nodes, node, fields, |field| &field.name);
        let mut done = 0;
        loop {
            let columns = self.bindings.columns(first + done..first + fields.len());
            let count = fast_path::fields(
                self.datum.types,
                &fields[done..],
                columns,
                &mut self.datum.cursor,
                self.reader.rows,
                row,
            );
            let Some((field, &column)) = fields.get(done + count).zip(columns.get(count)) else { break };
            done += count + 1;
            let kind = &self.datum.types[field.kind];
            if let Some(column) = column {
                self.value(kind, column, row)?;
                continue;
            }
            // Null is Avro's only way to leave a field out.
            match self.datum.write(kind, self.reader.binary_levels(node) - 1, &mut JsonWriter::new(None))? {
                "null" => {}
                observed_type => self.reader.rows.findings.undeclared(node, field.name.as_bytes(), observed_type),
            }
        }
        self.reader.rows.close_struct(node, row);
        Ok(())
    }

    /// False for a map that repeats a key, which is left unfinished.
    fn items(&mut self, kind: &'a Type, is_map: bool, node: usize) -> Result<bool, Fault> {
        let item = self.reader.rows.nodes[node].children[0];
        let mut row = self.reader.rows.builders[node].items();
        while let count @ 1.. = self.datum.block()? {
            for _ in 0..count {
                if is_map {
                    self.reader.rows.map_key(node, utf8(self.datum.cursor.counted()?)?);
                }
                self.value(kind, item, row)?;
                self.reader.rows.close_item(item, row)?;
                row += 1;
            }
        }
        let distinct = !self.reader.rows.repeats_key(node, row);
        if distinct {
            self.reader.rows.builders[node].close_items(row);
        }
        Ok(distinct)
    }
}
