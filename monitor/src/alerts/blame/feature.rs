//! The things about a message that can be blamed.

use std::collections::BTreeSet;

use super::cause::Dimension;
use super::row::{SampledField, SampledRow, SampledValue};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature<'a> {
    Header(SampledValue<'a>),
    SchemaId,
    Field(usize),
    Partition,
}

impl<'a> Feature<'a> {
    /// Those of the `rows` and of these fields that have few values in the `usual` rows. One with many is an
    /// identifier, which may well be a person's.
    pub fn all(
        rows: impl Iterator<Item = &'a SampledRow>,
        fields: impl Iterator<Item = usize>,
        usual: &[&SampledRow],
    ) -> BTreeSet<Self> {
        let headers = rows.flat_map(|row| row.headers().map(|(name, _)| Self::Header(name)));
        let mut features: BTreeSet<_> = headers.chain(fields.map(Self::Field)).collect();
        features.retain(|feature| {
            usual.iter().map(|row| feature.of(row)).collect::<BTreeSet<_>>().len() <= (usual.len() / 2).max(4)
        });
        features.extend([Self::SchemaId, Self::Partition]);
        features
    }

    pub fn of(self, row: &SampledRow) -> SampledValue<'_> {
        match self {
            Self::Header(name) => {
                row.headers().filter(|header| header.0 == name).last().map_or(SampledValue::Null, |header| header.1)
            }
            Self::SchemaId => row.schema_id(),
            Self::Field(index) => row.field(index),
            Self::Partition => SampledValue::Integer(row.partition.into()),
        }
    }

    /// With the name of the header or the field.
    pub fn named(self, fields: &[SampledField]) -> (Dimension, Option<String>) {
        match self {
            Self::Header(name) => (Dimension::Header, name.spelled()),
            Self::SchemaId => (Dimension::SchemaId, None),
            Self::Field(index) => (Dimension::Field, Some(fields[index].path.clone())),
            Self::Partition => (Dimension::Partition, None),
        }
    }
}
