//! Joins, and the subqueries and set operations that DataFusion writes as joins.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, DFSchemaRef, JoinType, NullEquality, Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable, LogicalPlan, lit, when};
use stipule_decode::Micros;

use super::filter::{cast_to_boolean, conditions};
use super::flow::{Flow, Input, Lowering, stored};
use super::linear::{Precedes, time_column};
use super::{ColumnShape, Floor, Shape};
use crate::data::mask::Mask;
use crate::expr::readable::readable_list;
use crate::expr::scalar::{Scalar, Scope, mask_of, uses_now};
use crate::operator::bound::Expiry;
use crate::operator::join::{Join, JoinKind, JoinSpec, SideSpec};

/// How two sides are matched.
#[derive(Clone)]
struct Matching {
    keys: Vec<(Expr, Expr)>,
    nulls_match: bool,
    conditions: Vec<Expr>,
}

/// The kind of a join, and whether its sides change places for that.
fn kind_of(join_type: JoinType) -> (JoinKind, bool) {
    let kind = match join_type {
        JoinType::Inner => JoinKind::Pairs([false, false]),
        JoinType::Left => JoinKind::Pairs([true, false]),
        JoinType::Right => JoinKind::Pairs([false, true]),
        JoinType::Full => JoinKind::Pairs([true, true]),
        JoinType::LeftSemi | JoinType::RightSemi => JoinKind::Semi,
        JoinType::LeftAnti | JoinType::RightAnti => JoinKind::Anti,
        JoinType::LeftMark | JoinType::RightMark => JoinKind::Mark,
    };
    (kind, matches!(join_type, JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark))
}

impl Lowering<'_> {
    pub(super) fn join(&mut self, plan: &logical::Join) -> Result<Flow> {
        let left = self.lower(&plan.left, &[])?;
        let right = self.lower(&plan.right, &[])?;
        let scalar =
            matches!(&*plan.right, LogicalPlan::SubqueryAlias(alias) if alias.alias.table().starts_with("__scalar_sq"));
        if scalar && plan.on.is_empty() && !right.shape.single {
            return not_impl_err!(
                "a scalar subquery that may have several rows cannot be maintained; aggregate it, or add ORDER BY and LIMIT 1"
            );
        }
        let both = left.schema.join(&right.schema)?;
        let all = plan.filter.as_ref().map(|filter| conditions(filter, &both)).transpose()?.unwrap_or_default();
        let (mut timed, conditions): (Vec<_>, Vec<_>) =
            all.into_iter().filter(|condition| *condition != lit(true)).partition(uses_now);
        let (kind, swapped) = kind_of(plan.join_type);
        let [left, right] = if swapped { [right, left] } else { [left, right] };
        // A side whose rows appear only with a partner can be filtered before the join.
        let filterable = if let JoinKind::Pairs(outer) = kind { outer.map(|outer| !outer) } else { [false, true] };
        let mut side = |flow: Flow, filterable: bool| {
            let own =
                |condition: &mut Expr| condition.column_refs().iter().all(|column| flow.schema.has_column(column));
            let own = timed.extract_if(.., |condition| filterable && own(condition)).collect();
            let flow = self.restrict(flow, own)?;
            self.flush(flow)
        };
        let left = side(left, filterable[0])?;
        let right = side(right, filterable[1])?;
        if plan.on.iter().any(|(a, b)| uses_now(a) || uses_now(b))
            || !timed.is_empty() && plan.join_type != JoinType::Inner
        {
            return not_impl_err!(
                "now() in this condition of a join cannot be maintained; compare each side with now() in a subquery of its own"
            );
        }
        let keys = plan.on.iter().cloned().map(|(a, b)| if swapped { (b, a) } else { (a, b) }).collect();
        let matching = Matching { keys, nulls_match: plan.null_equality == NullEquality::NullEqualsNull, conditions };
        if plan.null_aware {
            return self.not_in(plan, kind, left, &right, &matching);
        }
        let joined = self.pair(kind, &left, right, &matching, plan.schema.clone())?;
        self.restrict(joined, timed)
    }

    /// `x NOT IN (...)` is unknown where `x` is NULL and there is any row, or where any row is NULL. Each of those is
    /// a join of its own, so that none has to compare every pair.
    fn not_in(
        &mut self,
        plan: &logical::Join,
        kind: JoinKind,
        mut left: Flow,
        right: &Flow,
        matching: &Matching,
    ) -> Result<Flow> {
        let Some((value, listed)) = matching.keys.first().filter(|_| plan.null_aware_value_keys <= 1) else {
            return not_impl_err!("NOT IN over several columns cannot be maintained; use NOT EXISTS");
        };
        let on = |first: (Expr, Expr)| Matching { keys: [&[first], &matching.keys[1..]].concat(), ..matching.clone() };
        let cases =
            [matching.clone(), on((lit(true), listed.clone().is_null())), on((value.clone().is_null(), lit(true)))];
        let mut columns: Vec<_> = left.schema.columns().into_iter().map(Expr::Column).collect();
        let marks = ["mark 1", "mark 2", "mark 3"];
        for (matching, mark) in cases.iter().zip(marks) {
            let schema =
                if kind == JoinKind::Mark { left.schema_with(mark, DataType::Boolean)? } else { left.schema.clone() };
            left = self.pair(kind, &left, right.branch(), matching, schema)?;
        }
        if kind == JoinKind::Mark {
            let [found, null_listed, null_sought] = marks.map(|mark| Expr::Column(Column::from_name(mark)));
            let unknown = lit(ScalarValue::Boolean(None));
            columns.push(when(found, lit(true)).when(null_listed.or(null_sought), unknown).otherwise(lit(false))?);
        }
        self.project(left, &columns, plan.schema.clone())
    }

    /// Puts the keys before the columns of each side. Gives those inputs, and the types of the keys.
    fn keyed(
        &mut self,
        kind: JoinKind,
        left: &Flow,
        right: &mut Flow,
        matching: &Matching,
    ) -> Result<(Vec<Input>, Vec<DataType>)> {
        let mut left_keys = Vec::new();
        let mut right_keys = Vec::new();
        for (a, b) in &matching.keys {
            let a = left.compile(a)?;
            right_keys.push(right.compile(&b.clone().cast_to(&a.data_type, &right.schema)?)?);
            left_keys.push(a);
        }
        let key_types = stored(left_keys.iter().map(|key| &key.data_type))?;
        // Of a right row that is only looked for, nothing is kept but what the conditions read.
        let read: Vec<_> = matching.conditions.iter().flat_map(Expr::column_refs).collect();
        let columns = right.schema.columns();
        let kept: Vec<_> = (0..columns.len())
            .filter(|index| matches!(kind, JoinKind::Pairs(_)) || read.contains(&&columns[*index]))
            .collect();
        let right_columns =
            kept.iter().map(|index| Scalar::column(*index, right.schema.field(*index).data_type().clone()));
        let inputs = vec![
            self.map(left.input, Vec::new(), left_keys.into_iter().chain(left.columns()).collect()),
            self.map(right.input, Vec::new(), right_keys.into_iter().chain(right_columns).collect()),
        ];
        let fields = kept.iter().map(|index| (columns[*index].relation.clone(), right.schema.field(*index).clone()));
        right.schema = Arc::new(DFSchema::new_with_metadata(fields.collect(), right.schema.metadata().clone())?);
        right.shape.columns = kept.iter().map(|index| right.shape.columns[*index].clone()).collect();
        Ok((inputs, key_types))
    }

    fn pair(
        &mut self,
        kind: JoinKind,
        left: &Flow,
        mut right: Flow,
        matching: &Matching,
        schema: DFSchemaRef,
    ) -> Result<Flow> {
        let compared = matching.keys.iter().flat_map(|(a, b)| [left.shape_of(a).mask, right.shape_of(b).mask]);
        let mut compared: Vec<_> = compared.collect();
        let (inputs, key_types) = self.keyed(kind, left, &mut right, matching)?;
        let sides = [left, &right];
        let both = left.schema.join(&right.schema)?;
        let shapes = [&left.shape.columns[..], &right.shape.columns].concat();
        let scope = Scope { schema: &both, mask: &|index| shapes[index].mask.clone() };
        compared.extend(matching.conditions.iter().map(|condition| mask_of(condition, scope)));
        let condition = conjunction(matching.conditions.clone())
            .map(|all| Scalar::compile(&cast_to_boolean(all, &both)?, scope))
            .transpose()?;

        let equalities = matching.keys.iter().filter(|_| !matching.nulls_match).map(|(a, b)| a.clone().eq(b.clone()));
        let all: Vec<_> = equalities.chain(matching.conditions.iter().cloned()).collect();
        let orders = orders_across(&all, &both, left.width());
        let expiries = [expiry(left, 0, &orders, &shapes), expiry(&right, left.width(), &orders, &shapes)];
        let limits_right = |orders: Vec<TimeOrder>| matches!(orders[..], [(earlier, ..)] if earlier == left.width());
        let is_upper_limit = (right.width(), matching.conditions.len()) == (1, 1)
            && limits_right(orders_across(&matching.conditions, &both, left.width()));
        let least_right_suffices = !matches!(kind, JoinKind::Pairs(_))
            && right.shape.append_only
            && expiries[1].is_none()
            && (matching.conditions.is_empty() || is_upper_limit);

        let shape = joined_shape(kind, [&left.shape, &right.shape], expiries, Mask::derived(&compared));
        let text =
            format!("{} join{}{}", kind.name(), if all.is_empty() { "" } else { " on " }, readable_list(&all, " AND "));
        if sides.iter().zip(expiries).any(|(side, expiry)| !side.shape.bounded && expiry.is_none()) {
            self.grows(|| format!("the rows of a side of its {text}"));
        }
        let joining = JoinSpec {
            kind,
            keys: key_types.len(),
            nulls_match: matching.nulls_match,
            condition,
            sides: [side_spec(left, &key_types, expiries[0])?, side_spec(&right, &key_types, expiries[1])?],
            least_right_suffices,
            output: stored(schema.fields().iter().map(|field| field.data_type()))?.into(),
            text: text[..1].to_uppercase() + &text[1..],
        };
        Ok(Flow::new(self.operator(Join::new(Arc::new(joining)), inputs), schema, shape))
    }
}

/// `earlier <= later + slack`, by the columns of both sides.
type TimeOrder = (usize, usize, Micros);

/// What the conditions say of a time of one side and a time of the other.
fn orders_across(conditions: &[Expr], both: &DFSchema, left_width: usize) -> Vec<TimeOrder> {
    Precedes::all(conditions, both)
        .filter_map(|order| Some((time_column(order.earlier, both)?, time_column(order.later, both)?, order.slack)))
        .filter(|(earlier, later, _)| (*earlier < left_width) != (*later < left_width))
        .collect()
}

/// With `a <= b + slack` and every later `a` at or past its floor, a row's `b` in time grows too old to match. The
/// side's columns are those of `shapes` from `start` on.
fn expiry(side: &Flow, start: usize, orders: &[TimeOrder], shapes: &[ColumnShape]) -> Option<Expiry> {
    let own =
        orders.iter().filter(|(_, later, _)| side.shape.append_only && (start..start + side.width()).contains(later));
    let expiry = |(earlier, later, slack): &TimeOrder| {
        Some(Expiry { column: later - start, after: slack.checked_sub(shapes[*earlier].floor?.offset)? })
    };
    own.filter_map(expiry).min_by_key(|expiry| expiry.after)
}

fn side_spec(side: &Flow, key_types: &[DataType], expiry: Option<Expiry>) -> Result<SideSpec> {
    Ok(SideSpec {
        key_types: key_types.to_vec(),
        types: side.stored_types()?,
        retracts: !side.shape.append_only,
        expiry: expiry.map(|expiry| Expiry { column: expiry.column + key_types.len(), ..expiry }),
    })
}

fn joined_shape(kind: JoinKind, sides: [&Shape; 2], expiries: [Option<Expiry>; 2], mark: Mask) -> Shape {
    let [mut columns, right] = [0, 1].map(|side| {
        let mut columns = sides[side].out_of_step().columns;
        if let Some(Expiry { column, after }) = expiries[side] {
            let floor = sides[side].columns[column].floor;
            columns[column].floor = floor.map(|floor| Floor { offset: floor.offset.min(-after), of_all_rows: false });
        }
        columns
    });
    let [left_side, right_side] = sides;
    let pairs = matches!(kind, JoinKind::Pairs(_));
    match kind {
        JoinKind::Pairs(_) => columns.extend(right),
        JoinKind::Mark => columns.push(ColumnShape { few_values: true, ..ColumnShape::masked(mark) }),
        JoinKind::Semi | JoinKind::Anti => {}
    }
    Shape {
        columns,
        append_only: left_side.append_only
            && right_side.append_only
            && matches!(kind, JoinKind::Pairs([false, false]) | JoinKind::Semi),
        bounded: left_side.bounded && (!pairs || right_side.bounded),
        single: left_side.single && (!pairs || right_side.single) && kind != JoinKind::Pairs([true, true]),
        per_message: left_side.per_message || (pairs && right_side.per_message),
    }
}
