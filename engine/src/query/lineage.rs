//! Finds the stored columns whose values decide a query's answer: those that it filters, joins, groups, orders or
//! computes on. One that is only passed on to the result is not among them.

use std::collections::BTreeSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchemaRef, Result};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, MaterializedCtePlan};
use serde::{Deserialize, Serialize};

use super::scan::Relations;
use crate::expr::literal_text;

/// A column of a relation, or a field within one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct StoredColumn {
    /// The number that [`Relations::find`] gave.
    pub table: usize,
    pub column: usize,
    /// The names of fields and the keys of maps on the way down. An item of an array adds none.
    pub path: Vec<String>,
}

/// The stored columns whose values one column of a step passes on unchanged.
type Origins = BTreeSet<StoredColumn>;

pub(super) fn deciding_columns(plan: &LogicalPlan, relations: &dyn Relations) -> Result<Vec<StoredColumn>> {
    let mut lineage = Lineage { relations, scope: Vec::new(), deciding: Origins::new() };
    lineage.outputs(plan)?;
    Ok(lineage.deciding.into_iter().collect())
}

struct Lineage<'a> {
    relations: &'a dyn Relations,
    /// The inputs that an expression can read: those of the outer queries, and last those of its own step.
    scope: Vec<(DFSchemaRef, Vec<Origins>)>,
    deciding: Origins,
}

impl Lineage<'_> {
    /// The origins of each column of a step.
    fn outputs(&mut self, plan: &LogicalPlan) -> Result<Vec<Origins>> {
        let outer = self.scope.len();
        for input in plan.inputs() {
            let outputs = self.outputs(input)?;
            self.scope.push((input.schema().clone(), outputs));
        }
        let outputs = self.step(plan, outer);
        self.scope.truncate(outer);
        outputs
    }

    /// The step's inputs are in the scope from `outer` on.
    fn step(&mut self, plan: &LogicalPlan, outer: usize) -> Result<Vec<Origins>> {
        let first_input = self.scope.get(outer).map(|(_, outputs)| outputs.clone()).unwrap_or_default();
        match plan {
            LogicalPlan::TableScan(scan) => {
                let (table, schema) = self.relations.find(&scan.table_name)?;
                let own = |column| Origins::from([StoredColumn { table, column, path: Vec::new() }]);
                return Ok((0..schema.fields().len()).map(own).collect());
            }
            LogicalPlan::Projection(projection) => return self.all_passed_on(&projection.expr),
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Subquery(_) => return Ok(first_input),
            LogicalPlan::Unnest(unnest) => {
                let origins = |input: &usize| first_input.get(*input).cloned().unwrap_or_default();
                return Ok(unnest.dependency_indices.iter().map(origins).collect());
            }
            LogicalPlan::Union(_) => {
                let of_all_inputs = |column: usize| {
                    self.scope[outer..]
                        .iter()
                        .filter_map(|(_, outputs)| outputs.get(column))
                        .flatten()
                        .cloned()
                        .collect()
                };
                return Ok((0..first_input.len()).map(of_all_inputs).collect());
            }
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                for expr in distinct.on_expr.iter().chain(distinct.sort_expr.iter().flatten().map(|sort| &sort.expr)) {
                    self.decides(expr)?;
                }
                return self.all_passed_on(&distinct.select_expr);
            }
            // The scans of a materialized CTE do not lead back to it, so all of its columns count.
            LogicalPlan::Distinct(Distinct::All(_)) | LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(_)) => {
                self.deciding.extend(first_input.into_iter().flatten());
            }
            _ => {
                for expr in plan.expressions() {
                    self.decides(&expr)?;
                }
            }
        }
        Ok(plan.schema().columns().iter().map(|column| self.origins(column, outer)).collect())
    }

    /// Of the innermost column of that name in the scope from `start` on.
    fn origins(&self, column: &Column, start: usize) -> Origins {
        let mut inputs = self.scope[start..].iter().rev();
        let found = inputs.find_map(|(schema, outputs)| outputs.get(schema.maybe_index_of_column(column)?));
        found.cloned().unwrap_or_default()
    }

    fn decides(&mut self, expr: &Expr) -> Result<()> {
        let origins = self.passed_on(expr)?;
        self.deciding.extend(origins);
        Ok(())
    }

    fn all_passed_on(&mut self, exprs: &[Expr]) -> Result<Vec<Origins>> {
        exprs.iter().map(|expr| self.passed_on(expr)).collect()
    }

    /// Gives what the expression passes on unchanged, and notes what it computes on.
    fn passed_on(&mut self, expr: &Expr) -> Result<Origins> {
        match expr {
            Expr::Alias(alias) => return self.passed_on(&alias.expr),
            Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => return Ok(self.origins(column, 0)),
            Expr::ScalarSubquery(inner) => return Ok(self.outputs(&inner.subquery)?.into_iter().flatten().collect()),
            Expr::ScalarFunction(call) if matches!(call.name(), "get_field" | "array_element") => {
                if let Some((whole, steps)) = call.args.split_first() {
                    return self.part_of(whole, steps);
                }
            }
            Expr::Exists(exists) => {
                self.outputs(&exists.subquery.subquery)?;
            }
            Expr::InSubquery(within) => self.all_decide(&within.subquery.subquery)?,
            Expr::SetComparison(comparison) => self.all_decide(&comparison.subquery.subquery)?,
            _ => {}
        }
        expr.apply_children(|child| self.decides(child).map(|()| TreeNodeRecursion::Continue))?;
        Ok(Origins::new())
    }

    fn all_decide(&mut self, subquery: &LogicalPlan) -> Result<()> {
        let outputs = self.outputs(subquery)?;
        self.deciding.extend(outputs.into_iter().flatten());
        Ok(())
    }

    fn part_of(&mut self, whole: &Expr, steps: &[Expr]) -> Result<Origins> {
        let mut names = Vec::new();
        for step in steps {
            self.decides(step)?;
            if let Some(name) = literal_text(step) {
                names.push(name.to_owned());
            }
        }
        let within = |origin: StoredColumn| StoredColumn { path: [origin.path, names.clone()].concat(), ..origin };
        Ok(self.passed_on(whole)?.into_iter().map(within).collect())
    }
}
