//! The order of `*` over `JOIN ... USING` and `NATURAL JOIN`: the shared columns, the rest of the left side, and the rest
//! of the right side, as in PostgreSQL. DataFusion leaves a shared column in the side whose name sorts first.
//!
//! Only the planner knows the columns. So [`mark`] wraps the joins when they are parsed, and [`SharedColumnsFirst`] plans
//! what is wrapped, with a projection above it that has the columns in order.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, Result};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::utils::expand_wildcard;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::sql::sqlparser::ast::{
    self, Ident, Join, JoinConstraint, JoinOperator, Query, SelectItem, SetExpr, TableAlias, TableAliasColumnDef,
    TableFactor, TableWithJoins, visit_expressions,
};

/// The alias of wrapped joins. It has no quotes, so no query can spell it. Its columns are the qualified names
/// that the query has.
const MARK: &str = "*";

pub(super) fn constraint(join: &Join) -> &JoinConstraint {
    use JoinOperator as J;
    match &join.join_operator {
        J::Join(on) | J::Inner(on) | J::FullOuter(on) => on,
        J::Left(on) | J::LeftOuter(on) | J::Right(on) | J::RightOuter(on) => on,
        _ => &JoinConstraint::None,
    }
}

fn shares_columns(from: &TableWithJoins) -> bool {
    let shares_within = |relation: &TableFactor| match relation {
        TableFactor::NestedJoin { table_with_joins, .. } => shares_columns(table_with_joins),
        _ => false,
    };
    let shares = |join: &Join| {
        matches!(constraint(join), JoinConstraint::Using(_) | JoinConstraint::Natural) || shares_within(&join.relation)
    };
    shares_within(&from.relation) || from.joins.iter().any(shares)
}

/// Marks the joins of one query, and not those of the queries within it.
pub(super) fn mark(query: &mut Query) {
    if joins_under_star(&mut query.body).is_empty() {
        return;
    }
    let mut named = Vec::new();
    let _ = visit_expressions(&*query, |expr| {
        if let ast::Expr::CompoundIdentifier(parts) = expr {
            named.extend(
                parts.windows(2).map(|pair| TableAliasColumnDef::from_name(dotted(&pair[0].value, &pair[1].value))),
            );
        }
        ControlFlow::<()>::Continue(())
    });
    for from in joins_under_star(&mut query.body) {
        let alias = TableAlias { explicit: true, name: Ident::new(MARK), columns: named.clone(), at: None };
        let relation = TableFactor::NestedJoin { table_with_joins: Box::new(from.clone()), alias: Some(alias) };
        *from = TableWithJoins { relation, joins: Vec::new() };
    }
}

fn dotted(relation: &str, column: &str) -> String {
    format!("{relation}.{column}")
}

fn joins_under_star(body: &mut SetExpr) -> Vec<&mut TableWithJoins> {
    match body {
        SetExpr::Select(select) => {
            let has_star = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
            select.from.iter_mut().filter(|from| has_star && shares_columns(from)).collect()
        }
        SetExpr::SetOperation { left, right, .. } => {
            joins_under_star(left).into_iter().chain(joins_under_star(right)).collect()
        }
        _ => Vec::new(),
    }
}

#[derive(Debug)]
pub(super) struct SharedColumnsFirst;

impl RelationPlanner for SharedColumnsFirst {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let (joins, named) = match relation {
            TableFactor::NestedJoin { table_with_joins, alias: Some(alias) } if alias.name == Ident::new(MARK) => {
                (TableFactor::NestedJoin { table_with_joins, alias: None }, alias.columns)
            }
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        };
        let joined = context.plan(joins.clone())?;
        let mut columns = in_order(&joins, &[], &joined);
        drop_surplus_copies(&mut columns, &joined, &named)?;
        let columns = columns.into_iter().map(Expr::Column).collect();
        let ordered = LogicalPlan::Projection(Projection::try_new(columns, Arc::new(joined.clone()))?);
        let names = |star: Vec<Column>| star.into_iter().map(|column| column.name);
        let plan = if names(star(&joined)?).eq(names(star(&ordered)?)) { joined } else { ordered };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}

/// What DataFusion takes `*` for.
fn star(plan: &LogicalPlan) -> Result<Vec<Column>> {
    Ok(expand_wildcard(plan.schema(), plan, None)?.iter().filter_map(Expr::try_as_col).cloned().collect())
}

/// DataFusion's `*` can have a column twice if three relations share it. Then only the copies that the query names are
/// kept, or else the first.
fn drop_surplus_copies(columns: &mut Vec<Column>, joined: &LogicalPlan, named: &[TableAliasColumnDef]) -> Result<()> {
    let shared: HashSet<Column> = joined.using_columns()?.into_iter().flatten().collect();
    let is_named = |column: &Column| {
        let own = dotted(column.relation.as_ref().map_or("", |relation| relation.table()), &column.name);
        named.iter().any(|named| named.name.value == own)
    };
    let mut seen = HashSet::new();
    for repeated in star(joined)?.into_iter().filter(|it| shared.contains(it) && !seen.insert(it.name.clone())) {
        let is_copy = |column: &Column| column.name == repeated.name && shared.contains(column);
        let copies: Vec<_> = columns.iter().filter(|column| is_copy(column)).cloned().collect();
        let kept = copies.iter().find(|copy| is_named(copy)).or(copies.first());
        columns.retain(|column| !is_copy(column) || is_named(column) || Some(column) == kept);
    }
    Ok(())
}

/// All columns of `plan`, which is that of `first` followed by `joins`. Both sides' copies of a shared one are there.
fn in_order(first: &TableFactor, joins: &[Join], plan: &LogicalPlan) -> Vec<Column> {
    match (first, joins.split_last(), plan) {
        (TableFactor::NestedJoin { table_with_joins: from, alias: None }, None, _) => {
            in_order(&from.relation, &from.joins, plan)
        }
        (_, Some((last, earlier)), LogicalPlan::Join(join)) => {
            let left = in_order(first, earlier, &join.left);
            let right = in_order(&last.relation, &[], &join.right);
            let shared: Vec<String> = match constraint(last) {
                JoinConstraint::Using(names) => {
                    names.iter().filter_map(|name| Some(name.0.last()?.as_ident()?.value.clone())).collect()
                }
                JoinConstraint::Natural => {
                    let names = left.iter().map(|column| column.name.clone());
                    names.filter(|name| right.iter().any(|column| column.name == *name)).collect()
                }
                _ => Vec::new(),
            };
            let mut columns = [left, right].concat();
            columns.retain(|column| plan.schema().has_column(column));
            columns.sort_by_key(|column| shared.iter().position(|name| *name == column.name).unwrap_or(shared.len()));
            columns
        }
        _ => plan.schema().columns(),
    }
}

/// Whether [`SharedColumnsFirst`] has moved a column. Rows that stipule 0.1 stored for such a plan are in another order.
pub(crate) fn moves_shared_columns(plan: &LogicalPlan) -> Result<bool> {
    let mut moves = false;
    plan.apply_with_subqueries(|step| {
        if let LogicalPlan::Projection(Projection { expr, input, .. }) = step
            && matches!(**input, LogicalPlan::Join(_))
            && expr.len() == input.schema().fields().len()
            && expr.iter().all(|expr| matches!(expr, Expr::Column(_)))
        {
            moves |= !input.using_columns()?.is_empty() && step.schema().columns() != input.schema().columns();
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(moves)
}
