//! Whole queries: `WITH`, set operations and `VALUES`.

use std::cell::OnceCell;
use std::rc::Rc;

use sqlparser::ast;

use super::{Binder, Bound, Named, Typed, known, name};
use crate::cast::is_free;
use crate::error::{Error, Result};
use crate::plan::{Computed, Expr, Input, Query, Select, SetOperator, Source, Subquery, order_joins};
use crate::types::Type;

pub(super) type Columns = Vec<(String, Type)>;

impl Binder<'_> {
    pub fn query(&mut self, query: &ast::Query) -> Result<Bound> {
        let outer = self.named.len();
        if let Some(with) = &query.with {
            for table in &with.cte_tables {
                let mut bound = if with.recursive { self.recursive(table)? } else { self.query(&table.query)? };
                rename(&mut bound.columns, &table.alias)?;
                self.named.push((name(&table.alias.name), Named::Query(bound)));
            }
        }
        let has_tail = query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some();
        let bound = match &*query.body {
            ast::SetExpr::Select(select) => self.nested(|binder| binder.select(select, Some(query)))?,
            other if has_tail => self.nested(|binder| binder.sorted(other, query))?,
            other => self.body(other)?,
        };
        self.named.truncate(outer);
        Ok(bound)
    }

    /// Makes a subquery of what `bind` gives. It depends on the slots that it reads and that were there before it.
    pub(super) fn nested(&mut self, bind: impl FnOnce(&mut Self) -> Result<(Query, Columns)>) -> Result<Bound> {
        let first_slot = self.slot_count;
        let first_read = self.reads.len();
        self.computed.push(None);
        let (query, columns) = bind(self)?;
        self.computed.pop();
        let outer = self.reads[first_read..].iter().copied().filter(|slot| *slot < first_slot).collect();
        Ok(Bound { query: Rc::new(Subquery { query, width: columns.len(), outer, rows: OnceCell::new() }), columns })
    }

    pub(super) fn body(&mut self, body: &ast::SetExpr) -> Result<Bound> {
        match body {
            ast::SetExpr::Select(select) => self.nested(|binder| binder.select(select, None)),
            ast::SetExpr::Query(query) => self.query(query),
            ast::SetExpr::Values(values) => self.nested(|binder| {
                let rows = values.rows.iter().map(|row| binder.exprs(&row.content)).collect::<Result<_>>()?;
                binder.values(rows)
            }),
            ast::SetExpr::SetOperation { left, op, set_quantifier, right } => self.nested(|binder| {
                let operator = match op {
                    ast::SetOperator::Union => SetOperator::Union,
                    ast::SetOperator::Intersect => SetOperator::Intersect,
                    ast::SetOperator::Except | ast::SetOperator::Minus => SetOperator::Except,
                };
                let left = binder.body(left)?;
                let right = binder.body(right)?;
                let pairs = left.columns.iter().zip(&right.columns);
                let common = |((name, left), (_, right)): (&(String, Type), &(String, Type))| {
                    (name.clone(), left.common(*right))
                };
                let columns: Columns = pairs.map(common).collect();
                let sides = [binder.with_types(left, &columns)?, binder.with_types(right, &columns)?];
                Ok((Query::Combined { operator, keeps_duplicates: keeps_duplicates(*set_quantifier)?, sides }, columns))
            }),
            other => Err(Error::unsupported(other)),
        }
    }

    pub(super) fn values(&mut self, rows: Vec<Vec<Typed>>) -> Result<(Query, Columns)> {
        let width = rows.first().map_or(0, Vec::len);
        if rows.iter().any(|row| row.len() != width) {
            return Err(Error::invalid("the rows of VALUES differ in length"));
        }
        let kind = |place: usize| known(rows.iter().map(|row| row[place].kind).fold(Type::UNKNOWN, Type::common));
        let columns: Columns = (0..width).map(|place| (format!("column{}", place + 1), kind(place))).collect();
        let mut converted = Vec::new();
        for row in rows {
            converted
                .push(row.into_iter().zip(&columns).map(|(value, (_, kind))| self.convert(value, *kind)).collect());
        }
        Ok((Query::Values(converted), columns))
    }

    /// The same rows, converted to the types of `columns`.
    pub(super) fn with_types(&mut self, bound: Bound, columns: &[(String, Type)]) -> Result<Rc<Subquery>> {
        if bound.columns.len() != columns.len() {
            return Err(Error::invalid("queries that are combined or compared differ in their number of columns"));
        }
        let kinds: Vec<_> = bound.columns.iter().zip(columns).map(|((_, from), (_, to))| (*from, *to)).collect();
        if kinds.iter().all(|(from, to)| is_free(*from, *to)) {
            return Ok(bound.query);
        }
        let slot = self.new_slot();
        let converted = |(place, (from, to))| self.convert(Typed::new(Expr::Column(slot, place), from), to);
        let outputs = kinds.into_iter().enumerate().map(converted).collect();
        let outer = bound.query.outer.clone();
        let select = Select {
            from: order_joins(vec![Input::Source(slot, Source::Query(bound.query))], Vec::new()),
            group_by: None,
            computed: Computed::default(),
            having: None,
            outputs,
            order: Vec::new(),
            distinct: None,
            offset: None,
            limit: None,
        };
        Ok(Rc::new(Subquery {
            query: Query::Select(Box::new(select)),
            width: columns.len(),
            outer,
            rows: OnceCell::new(),
        }))
    }

    /// One query of a `WITH RECURSIVE`, which need not read itself.
    fn recursive(&mut self, table: &ast::Cte) -> Result<Bound> {
        let ast::Query { with: None, order_by: None, limit_clause: None, fetch: None, body, .. } = &*table.query else {
            return self.query(&table.query);
        };
        let ast::SetExpr::SetOperation { left, op: ast::SetOperator::Union, set_quantifier, right } = &**body else {
            return self.query(&table.query);
        };
        self.nested(|binder| {
            let slot = binder.new_slot();
            let keeps_duplicates = keeps_duplicates(*set_quantifier)?;
            let first = binder.body(left)?;
            let mut columns: Columns = first.columns.into_iter().map(|(name, kind)| (name, known(kind))).collect();
            rename(&mut columns, &table.alias)?;
            binder.named.push((name(&table.alias.name), Named::Recursion(slot, columns.clone())));
            let rest = binder.body(right)?;
            binder.named.pop();
            let rest = binder.with_types(rest, &columns)?;
            let query = match rest.outer.contains(&slot) {
                true => Query::Recursive { slot, keeps_duplicates, first: first.query, rest },
                false => Query::Combined { operator: SetOperator::Union, keeps_duplicates, sides: [first.query, rest] },
            };
            Ok((query, columns))
        })
    }
}

fn keeps_duplicates(quantifier: ast::SetQuantifier) -> Result<bool> {
    match quantifier {
        ast::SetQuantifier::All => Ok(true),
        ast::SetQuantifier::Distinct | ast::SetQuantifier::None => Ok(false),
        other => Err(Error::unsupported(&other)),
    }
}

/// Gives the first columns the names that an alias lists.
pub(super) fn rename(columns: &mut [(String, Type)], alias: &ast::TableAlias) -> Result<()> {
    if alias.columns.len() > columns.len() {
        return Err(Error::invalid(format!("`{}` names more columns than there are", alias.name.value)));
    }
    for (column, given) in columns.iter_mut().zip(&alias.columns) {
        column.0 = name(&given.name);
    }
    Ok(())
}
