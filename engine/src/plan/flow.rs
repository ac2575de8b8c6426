//! A relation as the planner builds it. Filters wait in it until something needs their result, so that they fuse with
//! the projection or aggregate that follows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, DFSchemaRef, Result, not_impl_err};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use stipule_decode::stream::timestamp_type;

use super::linear::{Sum, time_column};
use super::{ColumnShape, Floor, Resolve, Shape};
use crate::expr::function::Bins;
use crate::expr::scalar::{Scalar, Scope, is_now, mask_of, prepare, uses_now};
use crate::operator::bound::{Bound, Ticks};
use crate::operator::gate::Gate;
use crate::operator::map::Map;
use crate::operator::with_clock::WithClock;
use crate::operator::{Operator, Transform};

/// The name of the column that stands for `now()`.
const NOW: &str = "now()";

#[derive(Clone, Copy)]
pub(crate) enum Input {
    /// A stream, table or other view, by its place in the catalog.
    Relation(usize),
    /// An earlier step of this view.
    Step(usize),
}

pub(crate) enum StepWork {
    Transform(Arc<dyn Transform>),
    Operator(Box<dyn Operator>),
}

pub(crate) struct Step {
    pub node: StepWork,
    pub inputs: Vec<Input>,
}

pub(super) struct Flow {
    pub input: Input,
    pub schema: DFSchemaRef,
    /// As it is once what waits has been applied.
    pub shape: Shape,
    pub filters: Vec<Scalar>,
    /// Each with the row's time. `input` may have columns for these after those of the schema.
    pub bounds: Vec<(Bound, Scalar)>,
    /// Whether `input` retracts, whatever the bounds will do.
    pub input_retracts: bool,
}

impl Flow {
    pub fn new(input: Input, schema: DFSchemaRef, shape: Shape) -> Self {
        Self { input, schema, input_retracts: !shape.append_only, shape, filters: Vec::new(), bounds: Vec::new() }
    }

    /// The same flow for a second reader. Nothing may be waiting in it.
    pub fn branch(&self) -> Self {
        Self::new(self.input, self.schema.clone(), self.shape.clone())
    }

    pub fn width(&self) -> usize {
        self.schema.fields().len()
    }

    pub fn in_scope<T>(&self, run: impl FnOnce(Scope<'_>) -> T) -> T {
        run(Scope { schema: &self.schema, mask: &|index| self.shape.columns[index].mask.clone() })
    }

    pub fn compile(&self, expr: &Expr) -> Result<Scalar> {
        self.in_scope(|scope| Scalar::compile(expr, scope))
    }

    pub fn columns(&self) -> Vec<Scalar> {
        self.schema
            .fields()
            .iter()
            .enumerate()
            .map(|(index, field)| Scalar::column(index, field.data_type().clone()))
            .collect()
    }

    pub fn stored_types(&self) -> Result<Vec<DataType>> {
        stored(self.schema.fields().iter().map(|field| field.data_type()))
    }

    /// What is known of the value of an expression.
    pub fn shape_of(&self, expr: &Expr) -> ColumnShape {
        let index = expr.try_as_col().and_then(|column| self.schema.maybe_index_of_column(column));
        match (expr, index) {
            (Expr::Alias(alias), _) => self.shape_of(&alias.expr),
            (_, Some(index)) => self.shape.columns[index].clone(),
            _ => {
                let data_type = expr.get_type(&self.schema).unwrap_or(DataType::Null);
                let floor = matches!(data_type, DataType::Timestamp(..)).then(|| self.floor_of(expr)).flatten();
                let few = |column: &&Column| self.shape_of(&Expr::Column((*column).clone())).few_values;
                let few_values = data_type == DataType::Boolean || expr.column_refs().iter().all(few);
                ColumnShape { floor, few_values, ..ColumnShape::masked(self.in_scope(|scope| mask_of(expr, scope))) }
            }
        }
    }

    fn floor_of(&self, expr: &Expr) -> Option<Floor> {
        let sum = Sum::of(expr, &self.schema)?;
        let floor = match (&sum.added[..], &sum.taken[..]) {
            ([Expr::ScalarFunction(call)], []) => {
                let longest = Bins::of(call)?.longest();
                self.floor_of(&call.args[0])?.shifted(-longest)
            }
            ([time], []) => self.shape.columns[time_column(time, &self.schema)?].floor?,
            _ => return None,
        };
        Some(floor.shifted(sum.offset))
    }

    /// Its schema with one more column.
    pub fn schema_with(&self, name: &str, data_type: DataType) -> Result<DFSchemaRef> {
        let fields = self.schema.iter().map(|(relation, field)| (relation.cloned(), field.clone()));
        let fields = fields.chain([(None, Arc::new(Field::new(name, data_type, true)))]);
        Ok(Arc::new(DFSchema::new_with_metadata(fields.collect(), std::collections::HashMap::new())?))
    }
}

/// The types, if state can hold them.
pub(super) fn stored<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Result<Vec<DataType>> {
    let checked = |data_type: &DataType| match crate::data::row::can_store(data_type) {
        true => Ok(data_type.clone()),
        false => not_impl_err!("a view cannot hold a value of type {data_type}; cast it to text"),
    };
    types.into_iter().map(checked).collect()
}

/// The expression with `now()` read from the column that [`Lowering::with_clock`] adds.
pub(super) fn reading_clock(expr: &Expr, schema: &DFSchema) -> Result<Expr> {
    if !uses_now(expr) {
        return Ok(expr.clone());
    }
    let column = |expr| {
        Ok(if is_now(&expr) { Transformed::yes(Expr::Column(Column::from_name(NOW))) } else { Transformed::no(expr) })
    };
    Ok(prepare(expr.clone(), schema)?.transform_up(column)?.data)
}

pub(super) struct Lowering<'a> {
    pub steps: Vec<Step>,
    pub resolve: Resolve<'a>,
    pub ticks: Ticks,
    pub uses_clock: bool,
    pub unbounded: Option<String>,
}

impl Lowering<'_> {
    fn add(&mut self, node: StepWork, inputs: Vec<Input>) -> Input {
        self.steps.push(Step { node, inputs });
        Input::Step(self.steps.len() - 1)
    }

    pub fn transform(&mut self, transform: impl Transform + 'static, inputs: Vec<Input>) -> Input {
        self.add(StepWork::Transform(Arc::new(transform)), inputs)
    }

    pub fn operator(&mut self, operator: impl Operator + 'static, inputs: Vec<Input>) -> Input {
        self.add(StepWork::Operator(Box::new(operator)), inputs)
    }

    pub fn map(&mut self, input: Input, filters: Vec<Scalar>, columns: Vec<Scalar>) -> Input {
        self.transform(Map::new(filters, columns), vec![input])
    }

    /// Notes state that grows with the history.
    pub fn grows(&mut self, what: impl FnOnce() -> String) {
        self.unbounded.get_or_insert_with(what);
    }

    /// Applies the filters that wait and computes `columns`. The bounds go on waiting, on columns after those.
    pub fn compute(&mut self, flow: &mut Flow, mut columns: Vec<Scalar>) {
        for (_, time) in &mut flow.bounds {
            columns.push(std::mem::replace(time, Scalar::column(columns.len(), timestamp_type())));
        }
        flow.input = self.map(flow.input, std::mem::take(&mut flow.filters), columns);
    }

    /// Applies all that waits.
    pub fn flush(&mut self, mut flow: Flow) -> Result<Flow> {
        if flow.filters.is_empty() && flow.bounds.is_empty() {
            return Ok(flow);
        }
        // The last comes first. A row that waits to be let in is then not held a second time to be taken out.
        flow.bounds.sort_by_key(|(bound, _)| !bound.until);
        let columns = flow.columns();
        self.compute(&mut flow, columns);
        while let Some((bound, _)) = flow.bounds.pop() {
            let types = flow.stored_types()?.into_iter().chain(flow.bounds.iter().map(|_| timestamp_type()));
            flow.input = self.operator(Gate::new(bound, types.collect()), vec![flow.input]);
        }
        Ok(flow.branch())
    }

    /// Applies all that waits, and adds columns after those of the schema.
    pub fn extend(&mut self, flow: Flow, extra: &[Expr]) -> Result<(Flow, Vec<DataType>)> {
        let mut flow = if flow.bounds.is_empty() { flow } else { self.flush(flow)? };
        let extra = extra.iter().map(|expr| flow.compile(expr)).collect::<Result<Vec<_>>>()?;
        let types = stored(extra.iter().map(|scalar| &scalar.data_type))?;
        let columns = flow.columns().into_iter().chain(extra).collect();
        self.compute(&mut flow, columns);
        Ok((flow.branch(), types))
    }

    pub fn project(&mut self, flow: Flow, exprs: &[Expr], schema: DFSchemaRef) -> Result<Flow> {
        self.project_with(flow, exprs, schema, |scalar| scalar)
    }

    /// `adjust` is applied to each column.
    pub fn project_with(
        &mut self,
        flow: Flow,
        exprs: &[Expr],
        schema: DFSchemaRef,
        adjust: fn(Scalar) -> Scalar,
    ) -> Result<Flow> {
        let mut flow = self.with_clock(flow, exprs)?;
        let mut columns = Vec::new();
        let mut shapes = Vec::new();
        for (expr, field) in exprs.iter().zip(schema.fields()) {
            let expr = reading_clock(expr, &flow.schema)?;
            let scalar = flow.compile(&expr)?;
            let fits = &scalar.data_type == field.data_type();
            columns.push(if fits {
                scalar
            } else {
                flow.compile(&cast(expr.clone().unalias(), field.data_type().clone()))?
            });
            shapes.push(flow.shape_of(&expr));
        }
        self.compute(&mut flow, columns.into_iter().map(adjust).collect());
        Ok(Flow { schema, shape: flow.shape.with_columns(shapes), ..flow })
    }

    /// Casts the columns to the types of `schema`, where they differ.
    pub fn retype(&mut self, flow: Flow, schema: &DFSchemaRef) -> Result<Flow> {
        if flow.schema.fields().iter().zip(schema.fields()).all(|(a, b)| a.data_type() == b.data_type()) {
            return Ok(Flow { schema: schema.clone(), ..flow });
        }
        let columns: Vec<_> = flow.schema.columns().into_iter().map(Expr::Column).collect();
        self.project(flow, &columns, schema.clone())
    }

    /// Adds `now()` as a column, if one of the expressions reads it.
    pub fn with_clock(&mut self, flow: Flow, exprs: &[Expr]) -> Result<Flow> {
        if !exprs.iter().any(uses_now) {
            return Ok(flow);
        }
        if flow.shape.per_message && !flow.shape.bounded {
            return not_impl_err!(
                "this use of now() cannot be maintained, since every row ever read would change at each tick; \
                 in WHERE, compare a time with now() less an interval of days or shorter units, and join that to other \
                 conditions by AND"
            );
        }
        self.uses_clock = true;
        let flow = self.flush(flow)?;
        let input = self.operator(WithClock::new(flow.stored_types()?.into()), vec![flow.input]);
        let mut shape = Shape { append_only: false, ..flow.shape.out_of_step() };
        shape.columns.push(ColumnShape::default());
        Ok(Flow::new(input, flow.schema_with(NOW, timestamp_type())?, shape))
    }
}
