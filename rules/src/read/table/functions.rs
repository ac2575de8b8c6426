//! The functions that mean the same in DataFusion as in the databases that checks are written for.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Visit, visit_expressions};

use super::Skip;
use crate::read::quoted;

const PORTABLE: &str = "count sum avg min max median stddev stddev_pop stddev_samp var_pop var_samp corr bool_and \
    bool_or percentile_cont quantile_cont coalesce nullif ifnull nvl greatest least abs round trunc ceil floor sqrt \
    power pow exp ln log10 isnan length char_length character_length octet_length lower upper initcap btrim ltrim \
    rtrim left right lpad rpad concat concat_ws replace reverse split_part strpos substr starts_with ends_with \
    contains regexp_like regexp_replace cardinality array_length now current_date current_timestamp date_part \
    date_trunc matches has_format";

/// Refuses SQL that calls any other, which would keep its whole contract from loading.
pub(crate) fn check_functions(tree: &impl Visit) -> Result<(), Skip> {
    let found = visit_expressions(tree, |expression| {
        let Expr::Function(call) = expression else { return ControlFlow::Continue(()) };
        let name = call.name.to_string().to_lowercase();
        if call.over.is_some() {
            ControlFlow::Break(format!(
                "its SQL has the window function `{name}`, which needs the rows of a table in order"
            ))
        } else if PORTABLE.split(' ').any(|known| known == name) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(format!("its SQL calls {}, which differs from one database to another", quoted(&name)))
        }
    });
    found.break_value().map_or(Ok(()), |reason| Err(Skip(reason)))
}
