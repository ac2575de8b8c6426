//! The field for a column's type, with the file's own types written out.

use super::Dialect;
use super::catalog::Catalog;
use super::column_type::{ColumnType, Member};
use super::definition::Constraint;
use super::qualified_name::QualifiedName;
use super::user_type::UserType;
use crate::read::budget::Budget;
use crate::read::table::{Skip, database_type};
use crate::read::{quoted, without_repeats};
use crate::{DatabaseType, Encoding, Field, FieldType, Place};

/// The one place where a type of the database, such as `timestamp(3)`, becomes a field. The base types of domains,
/// the items of arrays and the members of structs come here too.
fn built_in_field(text: &str, dialect: Dialect, place: &Place) -> Result<Field, Skip> {
    let name = text.trim().to_lowercase();
    if dialect == Dialect::Oracle && name == "date" {
        let field = built_in_field("timestamp(0)", dialect, place)?;
        return Ok(Field { encoding: Encoding::DateOrTimestamp, ..field });
    }
    // In these databases, each name of an integer stands for one type of at least 64 bits.
    let is_wide = matches!(dialect, Dialect::Sqlite | Dialect::Snowflake | Dialect::BigQuery | Dialect::Oracle)
        && ["int", "integer", "smallint", "tinyint", "mediumint", "byteint", "int2"].contains(&name.as_str());
    let mut field = database_type(if is_wide { "bigint" } else { text }, place)?;
    if dialect == Dialect::KsqlDb {
        field.encoding = match field.kind {
            FieldType::Timestamp | FieldType::Time => Encoding::EpochMillis,
            FieldType::Date => Encoding::EpochDays,
            _ => Encoding::Plain,
        };
    }
    field.database_type = match (dialect, DatabaseType::parse(text)) {
        (Dialect::SqlServer, _) if text.to_lowercase().contains("money") => {
            Some(DatabaseType::Numeric { scale: Some(4) })
        }
        (Dialect::PostgreSql | Dialect::MySql | Dialect::SqlServer | Dialect::Oracle | Dialect::Other, parsed) => {
            parsed.filter(|parsed| parsed.fits(&field.kind))
        }
        // Debezium reads none of the others.
        _ => None,
    };
    Ok(field)
}

/// What a column's type comes to.
#[derive(Default)]
pub(super) struct ResolvedType<'c> {
    /// It has no name.
    pub field: Field,
    /// The constraints of the domains that the column itself is of.
    pub constraints: Vec<&'c Constraint>,
    /// Why a part of the type is not checked.
    pub unchecked: Vec<String>,
    /// It is, or holds, a type that stipule does not know or a composite type.
    pub is_exotic: bool,
}

struct Resolver<'c, 'a> {
    catalog: &'c Catalog,
    budget: &'a mut Budget,
    place: &'a Place,
    found: ResolvedType<'c>,
}

pub(super) fn resolve<'c>(
    kind: &ColumnType,
    catalog: &'c Catalog,
    budget: &mut Budget,
    place: &Place,
) -> ResolvedType<'c> {
    let mut resolver = Resolver { catalog, budget, place, found: ResolvedType::default() };
    let field = resolver.field(kind, 0, true);
    ResolvedType { field, ..resolver.found }
}

impl<'c> Resolver<'c, '_> {
    /// A domain may be named like the type that it is based on, as `public.text` is on `text`.
    fn user_type(&self, kind: &ColumnType, name: &QualifiedName) -> Option<&'c UserType> {
        let is_hidden = |user_type: &&UserType| matches!(&user_type.base, ColumnType::Named { name: base, .. } if base.name.eq_ignore_ascii_case(&name.name));
        self.catalog.user_type(name).filter(|found| name.schema.is_some() || !kind.is_built_in() || !is_hidden(found))
    }

    fn field(&mut self, kind: &ColumnType, depth: usize, is_column: bool) -> Field {
        let any = Field { place: self.place.clone(), ..Field::default() };
        if depth > 0 && !self.budget.spend(depth) {
            self.leave_unchecked("its type has too many parts, or they lie too deep".into());
            return any;
        }
        match kind {
            ColumnType::Named { name, .. } if let Some(user_type) = self.user_type(kind, name) => {
                if is_column {
                    self.found.constraints.extend(&user_type.constraints);
                } else if !user_type.constraints.is_empty() {
                    let name = quoted(&name.name);
                    self.leave_unchecked(format!("the constraints of {name} are not checked inside another type"));
                }
                self.found.is_exotic |= matches!(user_type.base, ColumnType::Struct(_));
                let mut field = self.field(&user_type.base, depth + 1, is_column);
                field.required |= user_type.is_required;
                field
            }
            ColumnType::Named { text, name } => {
                // A dump names the schema of an extension's type, as in `public.citext`.
                let bare = name.schema.as_ref().and_then(|_| text.split_once('.')).map_or(&**text, |(_, bare)| bare);
                built_in_field(bare, self.catalog.dialect, self.place).unwrap_or_else(|Skip(reason)| {
                    self.found.is_exotic = true;
                    self.leave_unchecked(reason);
                    any
                })
            }
            ColumnType::Enum(values) => {
                let allowed = Some(without_repeats(values.clone())).filter(|values| !values.is_empty());
                Field { kind: FieldType::String, allowed, ..any }
            }
            ColumnType::Array(item) => Field { kind: FieldType::Array(Box::new(self.member(item, depth))), ..any },
            ColumnType::Map(value) => Field { kind: FieldType::Map(Box::new(self.member(value, depth))), ..any },
            ColumnType::Struct(members) => {
                let mut fields: Vec<Field> = Vec::new();
                for member in members {
                    if fields.iter().all(|field| field.name != member.name) {
                        fields.push(self.member(member, depth));
                    }
                    if !self.budget.spend(depth) {
                        self.leave_unchecked("its type has too many parts, or they lie too deep".into());
                        return any;
                    }
                }
                Field { kind: FieldType::Object { fields, unknown_fields: None }, ..any }
            }
        }
    }

    fn member(&mut self, member: &Member, depth: usize) -> Field {
        let Member { name, kind, is_required } = member;
        let field = self.field(kind, depth + 1, false);
        Field { name: name.clone(), required: field.required || *is_required, ..field }
    }

    fn leave_unchecked(&mut self, reason: String) {
        if !self.found.unchecked.contains(&reason) {
            self.found.unchecked.push(reason);
        }
    }
}
