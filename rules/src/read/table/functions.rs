//! The functions that mean the same in DataFusion as in the databases that checks are written for.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Visit, visit_expressions};

use super::Skip;
use super::reading::Reading;
use crate::read::quoted;

/// What a function takes and gives.
#[derive(Clone, Copy)]
pub(super) enum FunctionKind {
    Typed {
        takes: Reading,
        gives: Reading,
    },
    /// It gives one of its arguments.
    Choice,
    /// It gives the least or the greatest value.
    Extreme,
    OfArrays,
}

const fn typed(takes: Reading, gives: Reading) -> FunctionKind {
    FunctionKind::Typed { takes, gives }
}

const PORTABLE: [(&str, FunctionKind); 12] = [
    ("count", typed(Reading::Json, Reading::Exact)),
    ("sum abs round trunc ceil floor", typed(Reading::Exact, Reading::Exact)),
    (
        "avg median stddev stddev_pop stddev_samp var_pop var_samp corr percentile_cont quantile_cont sqrt power pow \
         exp ln log10 isnan",
        typed(Reading::Double, Reading::Double),
    ),
    ("bool_and bool_or", typed(Reading::Boolean, Reading::Boolean)),
    ("length char_length character_length octet_length strpos", typed(Reading::Text, Reading::Exact)),
    (
        "lower upper initcap btrim ltrim rtrim left right lpad rpad concat concat_ws replace reverse split_part \
         substr regexp_replace",
        typed(Reading::Text, Reading::Text),
    ),
    ("starts_with ends_with contains regexp_like matches has_format", typed(Reading::Text, Reading::Boolean)),
    ("now current_date current_timestamp date_trunc", typed(Reading::Timestamp, Reading::Timestamp)),
    ("date_part", typed(Reading::Timestamp, Reading::Exact)),
    ("coalesce nullif ifnull nvl", FunctionKind::Choice),
    ("min max greatest least", FunctionKind::Extreme),
    ("cardinality array_length", FunctionKind::OfArrays),
];

pub(super) fn kind_of_function(name: &str) -> Option<FunctionKind> {
    PORTABLE.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|(_, kind)| *kind)
}

/// Refuses SQL that calls any other, which would keep its whole contract from loading.
pub(crate) fn check_functions(tree: &impl Visit) -> Result<(), Skip> {
    let found = visit_expressions(tree, |expression| {
        let Expr::Function(call) = expression else { return ControlFlow::Continue(()) };
        let name = call.name.to_string().to_lowercase();
        if call.over.is_some() {
            ControlFlow::Break(format!(
                "its SQL has the window function `{name}`, which needs the rows of a table in order"
            ))
        } else if kind_of_function(&name).is_some() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(format!("its SQL calls {}, which differs from one database to another", quoted(&name)))
        }
    });
    found.break_value().map_or(Ok(()), |reason| Err(Skip(reason)))
}
