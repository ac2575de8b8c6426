//! Planned expressions as text for EXPLAIN and warnings, near to what their author wrote.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::Expr;

use super::function::spelled;
use super::interval::{fixed_length, interval};

pub(crate) fn readable(expr: &Expr) -> String {
    let word = |expr: Expr| {
        let text = match &expr {
            Expr::Cast(cast) => return Ok(Transformed::yes((*cast.expr).clone())),
            Expr::Alias(alias) => return Ok(Transformed::yes((*alias.expr).clone())),
            Expr::Column(column) => column_name(column),
            Expr::Literal(value, _) => literal(value),
            Expr::ScalarFunction(call) => spelled(call, &call.args.iter().map(ToString::to_string).collect::<Vec<_>>()),
            _ => return Ok(Transformed::no(expr)),
        };
        Ok(Transformed::yes(Expr::Column(Column::new_unqualified(text))))
    };
    let words = expr.clone().transform_up(word).map_or_else(|_| expr.clone(), |words| words.data);
    words.human_display().to_string().replace("count(1)", "count(*)")
}

pub(crate) fn readable_list(exprs: &[Expr], separator: &str) -> String {
    exprs.iter().map(readable).collect::<Vec<_>>().join(separator)
}

/// A window function's column is named by all its clauses, and a subquery by a number.
fn column_name(column: &Column) -> String {
    let name = [" PARTITION BY [", " ORDER BY ["].iter().find_map(|clause| column.name.split_once(clause));
    let name = name.map_or(column.name.as_str(), |(call, _)| call).replace("count(Int64(1))", "count(*)");
    match column.relation.as_ref().map(|relation| relation.table()) {
        Some(relation) if relation.starts_with("__") => format!("subquery.{name}"),
        Some(relation) => format!("{relation}.{name}"),
        None => name,
    }
}

fn literal(value: &ScalarValue) -> String {
    let text = || crate::Cells::new(&value.to_array().ok()?).text(0);
    match (fixed_length(value), text()) {
        (Some(length), _) => interval(length),
        (_, Some(text)) if value.data_type().is_numeric() || matches!(value, ScalarValue::Boolean(_)) => text,
        (_, Some(text)) => format!("'{text}'"),
        (_, None) => "NULL".into(),
    }
}
