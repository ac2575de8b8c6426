//! Functions and scalar expressions.

pub(crate) mod cause;
pub(crate) mod function;
pub(crate) mod interval;
pub(crate) mod readable;
pub(crate) mod scalar;

use datafusion::logical_expr::Expr;

pub(crate) fn literal_text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}
