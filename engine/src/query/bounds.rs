//! What the filters of a query say of the rows that it needs, so that a scan can skip the others unread.

use arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use serde::{Deserialize, Serialize};
use stipule_decode::Micros;

/// The query still applies its filters, so a scan may give more.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ScanBounds {
    /// The first column has one of these texts, as when one contract is chosen.
    pub first_texts: Option<Vec<String>>,
    /// Each is a column, and the earliest time in it.
    pub since: Vec<(usize, Micros)>,
}

impl ScanBounds {
    pub fn of<'a>(filters: impl IntoIterator<Item = &'a Expr>, schema: &Schema) -> Self {
        let mut bounds = Self::default();
        for filter in filters {
            bounds.since.extend(since(filter, schema));
            bounds.first_texts = bounds.first_texts.or_else(|| first_texts(filter, schema));
        }
        bounds
    }

    /// Whether rows that all have this text first may be needed.
    pub fn admits(&self, first_text: &str) -> bool {
        self.first_texts.as_ref().is_none_or(|texts| texts.iter().any(|text| text == first_text))
    }
}

fn column(expr: &Expr, schema: &Schema) -> Option<usize> {
    schema.index_of(&expr.try_as_col()?.name).ok()
}

fn since(filter: &Expr, schema: &Schema) -> Option<(usize, Micros)> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Gt | Operator::GtEq, right }) = filter else { return None };
    let ScalarValue::TimestampMicrosecond(time, _) = right.as_literal()? else { return None };
    column(left, schema).zip(*time)
}

fn first_texts(filter: &Expr, schema: &Schema) -> Option<Vec<String>> {
    let text = |expr: &Expr| expr.as_literal()?.try_as_str()?.map(str::to_owned);
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some([first_texts(left, schema)?, first_texts(right, schema)?].concat())
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if column(left, schema)? == 0 => {
            Some(vec![text(right)?])
        }
        Expr::InList(test) if !test.negated && column(&test.expr, schema)? == 0 => test.list.iter().map(text).collect(),
        _ => None,
    }
}
