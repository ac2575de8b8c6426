//! The SQL that a user writes in a rule, taken apart as far as the compiler needs.

use sqlparser::ast::{BinaryOperator, Expr, FunctionArguments, WindowType};

use crate::AggregateKind;
use crate::sql::visit::{SqlPart, visit};
use crate::sql::{Sql, parse};

const AGGREGATES: [&str; 40] = [
    "approx_distinct",
    "approx_median",
    "approx_percentile_cont",
    "array_agg",
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
    "corr",
    "count",
    "covar",
    "covar_pop",
    "covar_samp",
    "first_value",
    "last_value",
    "max",
    "mean",
    "median",
    "min",
    "percentile_cont",
    "quantile_cont",
    "regr_avgx",
    "regr_avgy",
    "regr_count",
    "regr_intercept",
    "regr_r2",
    "regr_slope",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "string_agg",
    "sum",
    "var",
    "var_pop",
    "var_population",
    "var_samp",
    "var_sample",
    "variance",
];

fn function_name(expr: &Expr) -> Option<String> {
    let Expr::Function(call) = expr else { return None };
    Some(call.name.to_string().to_lowercase())
}

pub(super) fn is_aggregate(expr: &Expr) -> bool {
    !is_windowed(expr) && function_name(expr).is_some_and(|name| AGGREGATES.contains(&name.as_str()))
}

/// Whether it grows with the messages, as `count(*)` and `sum(a) - sum(b)` do.
fn is_extent(expr: &Expr) -> bool {
    let is_total = |expr: &Expr| matches!(function_name(expr).as_deref(), Some("count" | "sum" | "approx_distinct"));
    has(expr, is_aggregate) && !has(expr, is_ratio) && parts([expr], is_aggregate).iter().all(is_total)
}

pub(super) fn kind_of_aggregate(expr: &Expr) -> AggregateKind {
    let is_average =
        |expr: &Expr| matches!(function_name(expr).as_deref(), Some("avg" | "mean" | "median" | "approx_median"));
    if is_extent(expr) {
        AggregateKind::Total
    } else if parts([expr], is_aggregate).iter().all(is_average) {
        AggregateKind::Typical
    } else {
        AggregateKind::Other
    }
}

/// Whether an aggregate tells only how many there are, and nothing of the values.
pub(super) fn only_counts(aggregate: &Expr) -> bool {
    matches!(function_name(aggregate).as_deref(), Some("count" | "approx_distinct"))
}

/// Whether it is a comparison such as `count(*) >= 10`, which a part of a window may fail though the whole would not.
pub(super) fn wants_a_least_total(expr: &Expr) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq};
    let wants = |total: &Expr, least: &Expr| is_extent(total) && !has(least, is_aggregate);
    match expr {
        Expr::BinaryOp { left, op: Gt | GtEq, right } | Expr::BinaryOp { left: right, op: Lt | LtEq, right: left } => {
            wants(left, right)
        }
        Expr::BinaryOp { left, op: Eq, right } => wants(left, right) && right.to_string() != "0",
        Expr::Between { expr, negated: false, low, .. } => wants(expr, low),
        _ => false,
    }
}

fn is_ratio(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryOp { op: BinaryOperator::Divide, right, .. } if has(right, is_aggregate))
}

pub(super) fn is_windowed(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_some())
}

pub(super) fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. })
        || matches!(expr, Expr::Function(call) if matches!(call.args, FunctionArguments::Subquery(_)))
}

pub(super) fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::CompoundFieldAccess { .. })
}

pub(super) fn has(expr: &Expr, test: fn(&Expr) -> bool) -> bool {
    !parts([expr], test).is_empty()
}

/// Removes the values that read the item of a lambda in `exprs`, such as the `line` of `line -> (...)`.
pub(super) fn remove_items<'a>(values: &mut Vec<Expr>, exprs: impl IntoIterator<Item = &'a Expr>) {
    let mut items = Vec::new();
    for expr in exprs {
        visit(&mut expr.clone(), &mut |part| {
            if let SqlPart::Enter(Expr::BinaryOp { left, op: BinaryOperator::Arrow, .. }) = part {
                items.push((**left).clone());
            }
        });
    }
    let is_name = |expr: &Expr| matches!(expr, Expr::Identifier(_));
    values.retain(|value| !parts([value], is_name).iter().any(|name| items.contains(name)));
}

/// Whether a window function is `lag()` in the order of reading, the one whose value no later message can change.
pub(super) fn looks_back(expr: &Expr, seq: &str) -> bool {
    let Expr::Function(call) = expr else { return false };
    let Some(WindowType::WindowSpec(window)) = &call.over else { return false };
    let order = window.order_by.first().map(|order| order.to_string().replace('"', "").to_lowercase());
    function_name(expr).as_deref() == Some("lag") && order.is_some_and(|order| order.trim_end_matches(" asc") == seq)
}

/// Puts `clock` in the place of `now()` and its like. Gives whether there was any.
pub(super) fn replace_clock(expr: &mut Expr, clock: &Sql) -> bool {
    let mut found = false;
    visit(expr, &mut |part| {
        let SqlPart::Enter(expr) = part else { return };
        let replacement = match function_name(expr).as_deref() {
            Some("now" | "current_timestamp") => parse::expression(clock.piece()).ok(),
            Some("current_date" | "today") => parse::expression(&format!("CAST({} AS DATE)", clock.piece())).ok(),
            _ => None,
        };
        if let Some(replacement) = replacement {
            *expr = replacement;
            found = true;
        }
    });
    found
}

/// Hands `found` each outermost part that passes `test`, to keep or to replace.
pub(super) fn outermost(expr: &mut Expr, test: fn(&Expr) -> bool, mut found: impl FnMut(&mut Expr)) {
    // How far below a part that was found the walk is.
    let mut depth = 0_usize;
    visit(expr, &mut |part| match part {
        SqlPart::Enter(_) if depth > 0 => depth += 1,
        SqlPart::Enter(expr) if test(expr) => {
            found(expr);
            depth = 1;
        }
        SqlPart::Leave => depth = depth.saturating_sub(1),
        _ => {}
    });
}

/// The distinct outermost parts that pass `test`.
pub(super) fn parts<'a>(exprs: impl IntoIterator<Item = &'a Expr>, test: fn(&Expr) -> bool) -> Vec<Expr> {
    let mut parts = Vec::new();
    for expr in exprs {
        outermost(&mut expr.clone(), test, |part| {
            if !parts.contains(part) {
                parts.push(part.clone());
            }
        });
    }
    parts
}
