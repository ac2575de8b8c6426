//! `FROM`: tables, subqueries, functions and joins.

use std::rc::Rc;

use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};

use super::query::{Columns, rename};
use super::scope::{Scope, ScopeColumn};
use super::{Binder, Bound, Named, Typed, known, last_name, name, name_parts};
use crate::catalog::system_table;
use crate::error::{Error, Result};
use crate::functions::SetFunction;
use crate::plan::{Expr, Input, SetCall, Source, order_joins};
use crate::rows::Rows;
use crate::tables::{self, HIDDEN_COLUMNS};
use crate::types::Type;

/// Inputs that may be joined in any order, and what must hold for their rows.
#[derive(Default)]
pub(super) struct Joined {
    pub inputs: Vec<Input>,
    pub conditions: Vec<Expr>,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq)]
enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

impl Binder<'_> {
    pub(super) fn from(&mut self, tables: &[ast::TableWithJoins]) -> Result<Joined> {
        let mut all = Joined::default();
        for table in tables {
            let next = self.joins(table, &all.scope)?;
            all = self.join(all, next, JoinKind::Inner, &JoinConstraint::None)?;
        }
        if tables.is_empty() {
            all.inputs.push(Input::Source(self.new_slot(), Source::Table(Rc::new(Rows::new(1, Vec::new())))));
        }
        Ok(all)
    }

    /// `before` has the tables to its left, which only a lateral item may read.
    fn joins(&mut self, table: &ast::TableWithJoins, before: &Scope) -> Result<Joined> {
        let mut left = self.factor(&table.relation, before)?;
        for join in &table.joins {
            let (kind, constraint) = match &join.join_operator {
                JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => (JoinKind::Inner, on),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinKind::Left, on),
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinKind::Right, on),
                JoinOperator::FullOuter(on) => (JoinKind::Full, on),
                _ => return Err(Error::unsupported(join)),
            };
            let lateral = match kind {
                JoinKind::Inner | JoinKind::Left => before.clone().beside(left.scope.clone()),
                JoinKind::Right | JoinKind::Full => before.clone(),
            };
            let right = self.factor(&join.relation, &lateral)?;
            left = self.join(left, right, kind, constraint)?;
        }
        Ok(left)
    }

    fn join(
        &mut self,
        mut left: Joined,
        mut right: Joined,
        kind: JoinKind,
        constraint: &JoinConstraint,
    ) -> Result<Joined> {
        let shared: Vec<_> = match constraint {
            JoinConstraint::Using(names) => names.iter().map(last_name).collect(),
            JoinConstraint::Natural => {
                let is_shared = |name: &String| right.scope.columns.iter().any(|other| other.name == *name);
                let visible = left.scope.columns.iter().filter(|column| !column.is_hidden);
                visible.map(|column| column.name.clone()).filter(is_shared).collect()
            }
            JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
        };
        let mut on = Vec::new();
        let mut merged = Vec::new();
        for name in &shared {
            let side = |scope: &Scope| scope.column(name)?.ok_or_else(|| Error::UnknownColumn(name.clone()));
            let sides = vec![side(&left.scope)?, side(&right.scope)?];
            on.push(self.call("=", sides.clone()).expr);
            let (sides, common) = self.unify(sides);
            let value = match kind {
                JoinKind::Inner | JoinKind::Left => sides[0].clone(),
                JoinKind::Right => sides[1].clone(),
                JoinKind::Full => Expr::Coalesce(sides),
            };
            merged.push(ScopeColumn { name: name.clone(), value: Typed::new(value, common), is_hidden: false });
        }
        let mut scope = std::mem::take(&mut left.scope).beside(std::mem::take(&mut right.scope));
        scope.columns.retain(|column| !shared.contains(&column.name));
        scope.columns.splice(..0, merged);
        if let JoinConstraint::On(condition) = constraint {
            on.push(self.within(scope.clone(), |binder| binder.condition(condition))?);
        }
        if kind == JoinKind::Right {
            std::mem::swap(&mut left, &mut right);
        }
        match kind {
            JoinKind::Inner => {
                left.inputs.extend(right.inputs);
                left.conditions.extend(right.conditions.into_iter().chain(on));
            }
            JoinKind::Left | JoinKind::Right => {
                right.conditions.extend(on);
                left.inputs.push(Input::Optional(order_joins(right.inputs, right.conditions)));
            }
            JoinKind::Full => {
                let sides = [left, right].map(|side| order_joins(side.inputs, side.conditions));
                left = Joined { inputs: vec![Input::Full(sides, Expr::And(on))], ..Joined::default() };
            }
        }
        Ok(Joined { scope, ..left })
    }

    fn factor(&mut self, factor: &TableFactor, before: &Scope) -> Result<Joined> {
        match factor {
            TableFactor::Table { name, alias, args: None, sample: None, .. } => self.table(name, alias.as_ref()),
            TableFactor::Table {
                name,
                alias,
                args: Some(ast::TableFunctionArgs { args, .. }),
                with_ordinality,
                ..
            }
            | TableFactor::Function { name, alias, args, with_ordinality, .. } => {
                let arguments = self.within(before.clone(), |binder| binder.arguments(args))?;
                self.function_table(&last_name(name), arguments, *with_ordinality, alias.as_ref())
            }
            TableFactor::UNNEST { alias, array_exprs, with_ordinality, with_offset: false, .. } => {
                let arguments = self.within(before.clone(), |binder| binder.exprs(array_exprs))?;
                self.function_table("unnest", arguments, *with_ordinality, alias.as_ref())
            }
            TableFactor::Derived { lateral, subquery, alias, sample: None } => {
                let visible = if *lateral { before.clone() } else { Scope::default() };
                let bound = self.within(visible, |binder| binder.query(subquery))?;
                self.derived(bound, "", alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut joined = self.joins(table_with_joins, before)?;
                if let Some(alias) = alias {
                    joined.scope = Scope::of_table(name(&alias.name), joined.scope.columns);
                }
                Ok(joined)
            }
            other => Err(Error::unsupported(other)),
        }
    }

    fn table(&mut self, dotted: &ast::ObjectName, alias: Option<&ast::TableAlias>) -> Result<Joined> {
        let parts = name_parts(dotted);
        let own = last_name(dotted);
        let named = self.named.iter().rev().find(|(name, _)| parts.len() == 1 && *name == own);
        match named.map(|(_, named)| named.clone()) {
            Some(Named::Query(bound)) => self.derived(bound, &own, alias),
            Some(Named::Recursion(slot, columns)) => {
                self.reads.push(slot);
                self.source(Source::Recursion(slot), columns, &[], &own, alias)
            }
            None => {
                let table = system_table(&parts).ok_or_else(|| Error::UnknownRelation(own.clone()))?;
                let rows = self.tables.entry(table.0).or_insert_with(|| Rc::new(tables::rows(self.catalog, table)));
                let source = Source::Table(rows.clone());
                let columns = table.1.columns.iter().map(|column| (column.name.clone(), column.kind)).collect();
                self.source(source, columns, &HIDDEN_COLUMNS, &own, alias)
            }
        }
    }

    pub(super) fn derived(&mut self, bound: Bound, own: &str, alias: Option<&ast::TableAlias>) -> Result<Joined> {
        self.reads.extend(&bound.query.outer);
        self.source(Source::Query(bound.query), bound.columns, &[], own, alias)
    }

    fn function_table(
        &mut self,
        function: &str,
        arguments: Vec<Typed>,
        is_numbered: bool,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Joined> {
        let mut calls = Vec::new();
        let mut columns = Columns::new();
        if let Some(set) = SetFunction::named(function) {
            let lists =
                if function == "unnest" { arguments.into_iter().map(|it| vec![it]).collect() } else { vec![arguments] };
            for arguments in lists {
                let (call, own) = self.set_call(set, arguments);
                calls.push(call);
                columns.extend(own.into_iter().map(|(name, kind)| (name.to_owned(), kind)));
            }
        } else {
            let value = self.call(function, arguments);
            calls.push(SetCall::Single(value.expr));
            columns.push((function.into(), value.kind));
        }
        if let (Some(alias), [only]) = (alias, &mut columns[..]) {
            only.0 = name(&alias.name);
        }
        if is_numbered {
            columns.push(("ordinality".into(), Type::INT8));
        }
        self.source(Source::Calls(calls), columns, &[], function, alias)
    }

    /// `own` is the name that it has without an alias.
    fn source(
        &mut self,
        source: Source,
        mut columns: Columns,
        hidden: &[(&str, Type)],
        own: &str,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Joined> {
        if let Some(alias) = alias {
            rename(&mut columns, alias)?;
        }
        let slot = self.new_slot();
        let width = columns.len();
        let all = columns.into_iter().chain(hidden.iter().map(|(name, kind)| ((*name).to_owned(), *kind)));
        let column = |(place, (name, kind))| ScopeColumn {
            name,
            value: Typed::new(Expr::Column(slot, place), known(kind)),
            is_hidden: place >= width,
        };
        let alias = alias.map_or_else(|| own.to_owned(), |alias| name(&alias.name));
        let scope = Scope::of_table(alias, all.enumerate().map(column).collect());
        Ok(Joined { inputs: vec![Input::Source(slot, source)], conditions: Vec::new(), scope })
    }
}
