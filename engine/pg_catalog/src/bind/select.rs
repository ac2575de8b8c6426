//! One `SELECT`, with the `ORDER BY` and `LIMIT` that follow it.

use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind};

use super::query::Columns;
use super::scope::{Scope, ScopeColumn};
use super::{Binder, Typed, last_name, name};
use crate::error::{Error, Result};
use crate::plan::{Computed, Expr, Query, Select, SortKey, Step, order_joins};
use crate::types::Type;

type Outputs = Vec<(String, Typed)>;

impl Binder<'_> {
    /// `whole` is the query whose `ORDER BY` and `LIMIT` apply to it.
    pub(super) fn select(&mut self, select: &ast::Select, whole: Option<&ast::Query>) -> Result<(Query, Columns)> {
        if select.into.is_some() || select.top.is_some() || select.qualify.is_some() || !select.sort_by.is_empty() {
            return Err(Error::unsupported(select));
        }
        let mut joined = self.from(&select.from)?;
        self.within(joined.scope.clone(), |binder| {
            if let Some(condition) = &select.selection {
                joined.conditions.push(binder.condition(condition)?);
            }
            binder.start_computing();
            let mut outputs = Outputs::new();
            for item in &select.projection {
                binder.output(item, &joined.scope, &mut outputs)?;
            }
            let keys = match &select.group_by {
                ast::GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => keys,
                other => return Err(Error::unsupported(other)),
            };
            let keys =
                keys.iter().map(|key| binder.group_key(key, &joined.scope, &outputs)).collect::<Result<Vec<_>>>()?;
            let having = select.having.as_ref().map(|condition| binder.condition(condition)).transpose()?;
            let distinct = match &select.distinct {
                None | Some(ast::Distinct::All) => None,
                Some(ast::Distinct::Distinct) => Some(outputs.iter().map(|(_, value)| value.expr.clone()).collect()),
                Some(ast::Distinct::On(keys)) => {
                    Some(keys.iter().map(|key| binder.output_or_input(key, &outputs)).collect::<Result<_>>()?)
                }
            };
            let (rest, columns) = binder.finish(order_joins(joined.inputs, joined.conditions), outputs, whole)?;
            let is_grouped = !keys.is_empty() || having.is_some() || !rest.computed.aggregates.is_empty();
            let select = Select { group_by: is_grouped.then_some(keys), having, distinct, ..rest };
            Ok((Query::Select(Box::new(select)), columns))
        })
    }

    /// A set operation or `VALUES`, with the `ORDER BY` and `LIMIT` of `whole`.
    pub(super) fn sorted(&mut self, body: &ast::SetExpr, whole: &ast::Query) -> Result<(Query, Columns)> {
        let bound = self.body(body)?;
        let joined = self.derived(bound, "", None)?;
        let outputs = visible(&joined.scope.columns).collect();
        self.start_computing();
        let from = order_joins(joined.inputs, joined.conditions);
        let (select, columns) = self.within(joined.scope, |binder| binder.finish(from, outputs, Some(whole)))?;
        Ok((Query::Select(Box::new(select)), columns))
    }

    fn start_computing(&mut self) {
        let [aggregate_slot, window_slot, set_slot] = [(); 3].map(|()| self.new_slot());
        self.computed.push(Some(Computed { aggregate_slot, window_slot, set_slot, ..Computed::default() }));
    }

    fn finish(&mut self, from: Vec<Step>, outputs: Outputs, whole: Option<&ast::Query>) -> Result<(Select, Columns)> {
        let order = match whole.and_then(|query| query.order_by.as_ref()) {
            Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys), .. }) => {
                self.sort_keys(keys, |binder, key| binder.output_or_input(key, &outputs))?
            }
            Some(other) => return Err(Error::unsupported(other)),
            None => Vec::new(),
        };
        let computed = self.computed.pop().flatten().unwrap_or_default();
        let [offset, limit] = whole.map_or(Ok([None, None]), |query| self.offset_and_limit(query))?;
        let columns = outputs.iter().map(|(name, value)| (name.clone(), value.kind)).collect();
        let outputs = outputs.into_iter().map(|(_, value)| value.expr).collect();
        let select =
            Select { from, group_by: None, computed, having: None, outputs, order, distinct: None, offset, limit };
        Ok((select, columns))
    }

    fn offset_and_limit(&mut self, query: &ast::Query) -> Result<[Option<Expr>; 2]> {
        let one = ast::Expr::value(ast::Value::Number("1".into(), false));
        let (offset, mut limit) = match &query.limit_clause {
            Some(ast::LimitClause::LimitOffset { limit, offset, .. }) => {
                (offset.as_ref().map(|offset| &offset.value), limit.as_ref())
            }
            Some(other) => return Err(Error::unsupported(other)),
            None => (None, None),
        };
        match &query.fetch {
            Some(ast::Fetch { with_ties: false, percent: false, quantity }) => limit = quantity.as_ref().or(Some(&one)),
            Some(other) => return Err(Error::unsupported(other)),
            None => {}
        }
        let mut count = |count: Option<&ast::Expr>| count.map(|count| self.expr_as(count, Type::INT8)).transpose();
        Ok([count(offset)?, count(limit)?])
    }

    fn output(&mut self, item: &SelectItem, scope: &Scope, outputs: &mut Outputs) -> Result<()> {
        match item {
            SelectItem::UnnamedExpr(value) => {
                outputs.push((title(value).unwrap_or("?column?".into()), self.expr(value)?))
            }
            SelectItem::ExprWithAlias { expr, alias } => outputs.push((name(alias), self.expr(expr)?)),
            SelectItem::Wildcard(_) => outputs.extend(visible(&scope.columns)),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                let table = last_name(table);
                outputs.extend(visible(scope.table(&table).ok_or(Error::UnknownRelation(table))?));
            }
            other => return Err(Error::unsupported(other)),
        }
        Ok(())
    }

    /// In `GROUP BY`, an input's name comes before an output's.
    fn group_key(&mut self, key: &ast::Expr, scope: &Scope, outputs: &Outputs) -> Result<Expr> {
        match key {
            ast::Expr::Identifier(column) if scope.column(&name(column))?.is_some() => Ok(self.expr(key)?.expr),
            _ => self.output_or_input(key, outputs),
        }
    }

    /// An output by its name or number, or else an expression over the inputs.
    fn output_or_input(&mut self, key: &ast::Expr, outputs: &Outputs) -> Result<Expr> {
        let output = match key {
            ast::Expr::Identifier(column) => outputs.iter().find(|(own, _)| *own == name(column)),
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(number, _), .. }) => {
                let output = number.parse::<usize>().ok().and_then(|number| outputs.get(number.checked_sub(1)?));
                Some(output.ok_or_else(|| Error::invalid(format!("the select list has no column {number}")))?)
            }
            _ => None,
        };
        match output {
            Some((_, value)) => Ok(value.expr.clone()),
            None => Ok(self.expr(key)?.expr),
        }
    }

    pub(super) fn sort_keys(
        &mut self,
        keys: &[ast::OrderByExpr],
        bind: impl Fn(&mut Self, &ast::Expr) -> Result<Expr>,
    ) -> Result<Vec<SortKey>> {
        let sort_key = |key: &ast::OrderByExpr| {
            let is_descending = match &key.options.sort {
                None | Some(ast::OrderBySort::Asc) => false,
                Some(ast::OrderBySort::Desc) => true,
                Some(ast::OrderBySort::Using(_)) => return Err(Error::unsupported(key)),
            };
            let nulls_first = key.options.nulls_first.unwrap_or(is_descending);
            Ok(SortKey { value: bind(self, &key.expr)?, is_descending, nulls_first })
        };
        keys.iter().map(sort_key).collect()
    }
}

fn visible(columns: &[ScopeColumn]) -> impl Iterator<Item = (String, Typed)> {
    columns.iter().filter(|column| !column.is_hidden).map(|column| (column.name.clone(), column.value.clone()))
}

/// The name that PostgreSQL gives an output without an alias.
fn title(value: &ast::Expr) -> Option<String> {
    match value {
        ast::Expr::Cast { expr, data_type, .. } if own_name(value).is_none() => {
            Type::named(&data_type.to_string()).map(|kind| kind.base().name.into()).or_else(|| title(expr))
        }
        ast::Expr::Case { .. } => own_name(value).or(Some("case".into())),
        ast::Expr::Nested(inner) => title(inner),
        _ => own_name(value),
    }
}

/// The name of the column or function that an expression passes on.
fn own_name(value: &ast::Expr) -> Option<String> {
    use ast::Expr as E;
    match value {
        E::Identifier(column) => Some(name(column)),
        E::CompoundIdentifier(parts) => parts.last().map(name),
        E::CompoundFieldAccess { root, access_chain } => {
            let field =
                |access: &ast::AccessExpr| if let ast::AccessExpr::Dot(it) = access { own_name(it) } else { None };
            access_chain.iter().rev().find_map(field).or_else(|| own_name(root))
        }
        E::Function(call) => Some(last_name(&call.name)),
        E::Nested(inner) | E::Collate { expr: inner, .. } | E::Cast { expr: inner, .. } => own_name(inner),
        E::Case { else_result, .. } => own_name(else_result.as_ref()?),
        E::Subquery(query) => match query.body.as_select()?.projection.first()? {
            SelectItem::UnnamedExpr(only) => title(only),
            SelectItem::ExprWithAlias { alias, .. } => Some(name(alias)),
            _ => None,
        },
        E::Array(_) => Some("array".into()),
        E::Exists { negated: false, .. } => Some("exists".into()),
        E::Substring { shorthand, .. } => Some(if *shorthand { "substr" } else { "substring" }.into()),
        E::Position { .. } => Some("position".into()),
        E::Trim { trim_where, .. } => Some(super::trim_function(trim_where.as_ref()).into()),
        _ => None,
    }
}
