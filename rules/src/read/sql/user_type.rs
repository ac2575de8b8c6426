//! `CREATE TYPE` and `CREATE DOMAIN`, and the statements that alter them.

use super::column::ColumnDefinition;
use super::column_type::{ColumnType, Member};
use super::constraint;
use super::definition::{Column, Constraint};
use super::qualified_name::QualifiedName;
use super::statement::Tokens;

/// What a domain's conditions call the column.
pub(super) const VALUE: &str = "VALUE";

/// An enum, a composite type, a domain or another name for a type.
pub(super) struct UserType {
    pub name: QualifiedName,
    pub base: ColumnType,
    pub is_required: bool,
    /// They are about the column [`VALUE`].
    pub constraints: Vec<Constraint>,
}

impl UserType {
    /// `tokens` follow the name. A type of any other kind is unknown to the columns that have it.
    pub fn read(name: QualifiedName, mut tokens: Tokens<'_>) -> Option<Self> {
        // SQL Server says `FROM`, and a domain needs no word.
        tokens.eat_any(&["AS", "FROM"]);
        if tokens.is_any(&["RANGE", "TABLE", "VARRAY"]) {
            return None;
        }
        tokens.eat("OBJECT");
        if let Some(members) = tokens.bracketed() {
            let base = ColumnType::structure(members, 0)?;
            return Some(Self { name, base, is_required: false, constraints: Vec::new() });
        }
        let column = Column::new(VALUE.into(), tokens.place());
        let ColumnDefinition { column, constraints } = ColumnDefinition::with_type_and_options(column, tokens).ok()?;
        Some(Self { name, base: column.kind?, is_required: column.is_required == Some(true), constraints })
    }

    /// `tokens` follow the name.
    pub fn alter(&mut self, tokens: &Tokens<'_>) {
        if self.change(tokens.clone()).is_none() {
            self.constraints.push(Constraint::unread("alter_type", tokens));
        }
    }

    /// `None` if the change is not understood.
    fn change(&mut self, mut tokens: Tokens<'_>) -> Option<()> {
        match &mut self.base {
            _ if tokens.is_any(&["OWNER", "SET DEFAULT", "DROP DEFAULT", "VALIDATE"]) => {}
            ColumnType::Enum(values) if tokens.eat_any(&["ADD VALUE IF NOT EXISTS", "ADD VALUE"]) => {
                values.push(tokens.string()?);
            }
            ColumnType::Enum(values) if tokens.eat("RENAME VALUE") => {
                let old = tokens.string().filter(|_| tokens.eat("TO"))?;
                *values.iter_mut().find(|value| **value == old)? = tokens.string()?;
            }
            ColumnType::Struct(members) if tokens.eat("ADD ATTRIBUTE") => {
                let name = tokens.name()?;
                let kind = ColumnType::read(&mut tokens).filter(|_| tokens.is_empty())?;
                members.push(Member { name, kind, is_required: false });
            }
            _ if tokens.is_any(&["SET NOT NULL", "DROP NOT NULL"]) => self.is_required = tokens.is("SET"),
            _ if tokens.eat_any(&["DROP CONSTRAINT IF EXISTS", "DROP CONSTRAINT"]) => {
                let name = tokens.name()?;
                self.constraints.remove(self.constraints.iter().position(|it| it.is_named(&name))?);
            }
            _ if tokens.eat("ADD") => self.constraints.extend(constraint::of_table(&tokens).ok()?),
            _ => return None,
        }
        Some(())
    }
}
