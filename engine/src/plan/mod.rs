//! Turns the logical plan of a view into operators, or refuses it by the name of what cannot be maintained.

mod aggregate;
mod filter;
mod flow;
mod join;
mod lag;
mod linear;
mod optimize;
mod shape;
mod top;
mod window;

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion::common::{DFSchemaRef, NullHandling, Result, ScalarValue, TableReference, not_impl_err};
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan};

use crate::data::change::Change;
use crate::expr::scalar::{Scalar, constant};
use crate::operator::bound::Ticks;
use crate::operator::constants::Constants;
use crate::operator::map::Union;
use crate::operator::unnest::{Spread, Unnest};
use crate::sql::Dialect;
use flow::{Flow, Lowering};
pub(crate) use flow::{Input, Step, StepWork};
pub(crate) use shape::{ColumnShape, Floor, Shape};

/// The operators of one view.
pub(crate) struct Lowered {
    pub steps: Vec<Step>,
    pub output: Input,
    pub schema: DFSchemaRef,
    pub shape: Shape,
    pub uses_clock: bool,
    /// What grows without a bound, if anything does.
    pub unbounded: Option<String>,
}

/// Finds a relation that the plan reads.
pub(crate) type Resolve<'a> = &'a dyn Fn(&TableReference) -> Result<(usize, Shape)>;

pub(crate) fn lower(
    plan: LogicalPlan,
    dialect: &Dialect,
    resolve: Resolve<'_>,
    ticks: Ticks,
    keeps_failed_rows: bool,
) -> Result<Lowered> {
    let plan = optimize::optimize(plan, dialect)?;
    let mut lowering = Lowering { steps: Vec::new(), resolve, ticks, uses_clock: false, unbounded: None };
    let flow = if keeps_failed_rows { lowering.lower_keeping_rows(&plan)? } else { lowering.lower(&plan, &[])? };
    let flow = lowering.flush(flow)?;
    flow.stored_types()?;
    let Lowering { steps, uses_clock, unbounded, .. } = lowering;
    Ok(Lowered { steps, output: flow.input, schema: flow.schema, shape: flow.shape, uses_clock, unbounded })
}

impl Lowering<'_> {
    /// `above` are the conditions of a filter directly above, which a window function needs to bound its state.
    fn lower(&mut self, plan: &LogicalPlan, above: &[Expr]) -> Result<Flow> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::SubqueryAlias(alias) => {
                Ok(Flow { schema: alias.schema.clone(), ..self.lower(&alias.input, &[])? })
            }
            LogicalPlan::Projection(projection) => {
                let only_columns = projection.expr.iter().all(|expr| expr.try_as_col().is_some());
                let input = self.lower(&projection.input, if only_columns { above } else { &[] })?;
                self.project(input, &projection.expr, projection.schema.clone())
            }
            LogicalPlan::Filter(filter) => self.filter(filter),
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Window(window) => self.window(window, above),
            LogicalPlan::Limit(limit) => self.limit(limit),
            // A view has no order.
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.lower(&sort.input, &[]),
            LogicalPlan::Unnest(unnest) => self.unnest(unnest),
            LogicalPlan::Values(values) => self.constants(&values.values, &values.schema),
            LogicalPlan::EmptyRelation(empty) => {
                self.constants(&vec![Vec::new(); empty.produce_one_row.into()], &empty.schema)
            }
            LogicalPlan::Subquery(_) => not_impl_err!("this LATERAL subquery cannot be maintained; write it as a join"),
            LogicalPlan::AsOfJoin(_) => not_impl_err!("ASOF JOIN cannot be maintained; use a join and row_number()"),
            other => not_impl_err!("{} cannot be maintained", other.display()),
        }
    }

    /// Like [`Self::lower`], but a selected value that cannot be evaluated is NULL.
    fn lower_keeping_rows(&mut self, plan: &LogicalPlan) -> Result<Flow> {
        match plan {
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.lower_keeping_rows(&sort.input),
            LogicalPlan::Projection(projection) => {
                let input = self.lower(&projection.input, &[])?;
                self.project_with(input, &projection.expr, projection.schema.clone(), Scalar::or_null)
            }
            _ => self.lower(plan, &[]),
        }
    }

    fn scan(&mut self, scan: &logical::TableScan) -> Result<Flow> {
        let (relation, shape) = (self.resolve)(&scan.table_name)?;
        let Some(projection) = &scan.projection else {
            return Ok(Flow::new(Input::Relation(relation), scan.projected_schema.clone(), shape));
        };
        let fields = projection.iter().zip(scan.projected_schema.fields());
        let columns = fields.map(|(index, field)| Scalar::column(*index, field.data_type().clone())).collect();
        let input = self.map(Input::Relation(relation), Vec::new(), columns);
        let shape = shape.with_columns(projection.iter().map(|index| shape.columns[*index].clone()).collect());
        Ok(Flow::new(input, scan.projected_schema.clone(), shape))
    }

    fn union(&mut self, union: &logical::Union) -> Result<Flow> {
        let mut pending = union.inputs.iter().rev().collect::<Vec<_>>();
        let mut branches = Vec::new();
        let types = |plan: &LogicalPlan| {
            plan.schema().fields().iter().map(|field| field.data_type().clone()).collect::<Vec<_>>()
        };
        let wanted = types(&LogicalPlan::Union(union.clone()));
        while let Some(plan) = pending.pop() {
            match &**plan {
                LogicalPlan::Union(inner) if types(plan) == wanted => pending.extend(inner.inputs.iter().rev()),
                _ => {
                    let flow = self.lower(plan, &[])?;
                    let flow = self.flush(flow)?;
                    branches.push(self.retype(flow, &union.schema)?);
                }
            }
        }
        let shape = branches.iter().map(|branch| branch.shape.clone()).reduce(|a, b| a.union(&b)).unwrap_or_default();
        let input = self.transform(Union, branches.iter().map(|branch| branch.input).collect());
        Ok(Flow::new(input, union.schema.clone(), shape))
    }

    fn unnest(&mut self, unnest: &logical::Unnest) -> Result<Flow> {
        let input = self.lower(&unnest.input, &[])?;
        let input = self.flush(input)?;
        let mut spreads = Vec::new();
        let mut columns = Vec::new();
        for (index, (field, column)) in input.schema.fields().iter().zip(&input.shape.columns).enumerate() {
            let depths: Vec<_> =
                unnest.list_type_columns.iter().filter(|(of, _)| *of == index).map(|(_, list)| list.depth).collect();
            match (field.data_type(), depths.as_slice()) {
                (DataType::Struct(fields), _) if unnest.struct_type_columns.contains(&index) => {
                    spreads.push(Spread::Fields);
                    columns.extend((0..fields.len()).map(|child| ColumnShape::masked(column.mask.child(child))));
                }
                (DataType::List(_), [1]) => {
                    spreads.push(Spread::Items);
                    columns.push(ColumnShape::masked(column.mask.child(0)));
                }
                (_, []) => {
                    spreads.push(Spread::Repeated);
                    columns.push(ColumnShape { ascending: false, ..column.clone() });
                }
                _ => {
                    return not_impl_err!(
                        "unnest(unnest(...)) cannot be maintained; unnest each level in a subquery of its own"
                    );
                }
            }
        }
        let keeps_null = unnest.options.null_handling != NullHandling::Drop;
        let keeps_empty = unnest.options.null_handling == NullHandling::PreserveAndExpandEmpty;
        let output = self.transform(Unnest { columns: spreads, keeps_null, keeps_empty }, vec![input.input]);
        Ok(Flow::new(output, unnest.schema.clone(), Shape { single: false, ..input.shape.with_columns(columns) }))
    }

    fn constants(&mut self, rows: &[Vec<Expr>], schema: &DFSchemaRef) -> Result<Flow> {
        let mut columns = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            let value = |row: &Vec<Expr>| match row.get(index).map(constant) {
                None => ScalarValue::try_from(field.data_type()),
                Some(Some(value)) => value.cast_to(field.data_type()),
                Some(None) => not_impl_err!("VALUES can hold only constants"),
            };
            let values = rows.iter().map(value).collect::<Result<Vec<_>>>()?;
            columns.push(if rows.is_empty() {
                new_empty_array(field.data_type())
            } else {
                ScalarValue::iter_to_array(values)?
            });
        }
        let few = ColumnShape { few_values: true, ..ColumnShape::default() };
        let shape = Shape {
            columns: vec![few; columns.len()],
            append_only: true,
            bounded: true,
            single: rows.len() <= 1,
            per_message: false,
        };
        let input = self.operator(Constants::new(Change::inserts(columns, rows.len())), Vec::new());
        Ok(Flow::new(input, Arc::clone(schema), shape))
    }
}
