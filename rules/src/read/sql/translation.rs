//! The operators and functions that a database spells as DataFusion does, but means otherwise.

use sqlparser::ast::{Expr, Ident, ObjectName, UnaryOperator, Value};

use super::Dialect;
use super::definition::Table;
use crate::read::table::{Skip, TableDefinition, arguments, call, skip, written};
use crate::sql::visit::{SqlPart, visit};

/// Rewrites a condition of `table`, whose fields are in `out`, so that it gives what its database would.
pub(super) fn translate(
    condition: &mut Expr,
    table: &Table,
    out: &TableDefinition,
    dialect: Dialect,
) -> Result<(), Skip> {
    if dialect.divides_exactly() {
        out.divide_exactly(condition);
    }
    if dialect.rounds_casts() {
        out.round_casts(condition);
    }
    let mut outcome = Ok(());
    visit(condition, &mut |part| match (part, dialect) {
        (SqlPart::Enter(expression), Dialect::MySql) if outcome.is_ok() => outcome = of_mysql(expression, table),
        (SqlPart::Enter(expression), Dialect::PostgreSql | Dialect::Other) => of_postgresql(expression),
        _ => {}
    });
    outcome
}

/// An empty array has no dimension, and so no length.
fn of_postgresql(expression: &mut Expr) {
    if is_call_of(expression, "array_length") {
        *expression = written(format!("nullif({expression}, 0)"));
    }
}

fn of_mysql(expression: &mut Expr, table: &Table) -> Result<(), Skip> {
    let is_length = is_call_of(expression, "length");
    let is_match = is_call_of(expression, "regexp_like");
    match expression {
        Expr::Function(function) if is_length => function.name = ObjectName::from(vec![Ident::new("octet_length")]),
        Expr::Function(function) if is_match => {
            let mut given: Vec<_> = arguments(function).into_iter().map(|argument| argument.clone()).collect();
            let flags = given.split_off(given.len().min(2));
            let ignores_case = match flags.first().map(Expr::to_string).as_deref() {
                None => given.iter_mut().all(|argument| ignores_case(argument, table)),
                Some("'i'") => true,
                Some("'c'") => false,
                Some(_) => return skip("its `regexp_like` has a match type other than `i` or `c`"),
            };
            given.extend(ignores_case.then(|| Expr::value(Value::SingleQuotedString("i".into()))));
            *expression = call("regexp_like", given);
        }
        Expr::RLike { negated, expr, pattern, .. } => {
            // The call is visited next, and gets its flag then.
            let test = Box::new(call("regexp_like", vec![Expr::clone(expr), Expr::clone(pattern)]));
            let test = if *negated { Box::new(Expr::UnaryOp { op: UnaryOperator::Not, expr: test }) } else { test };
            *expression = Expr::Nested(test);
        }
        _ => {}
    }
    Ok(())
}

/// Whether MySQL compares each column in the expression in any letter case.
fn ignores_case(expression: &mut Expr, table: &Table) -> bool {
    let mut ignores = true;
    visit(expression, &mut |part| {
        if let SqlPart::Enter(Expr::Identifier(name)) = part {
            ignores &= table.column(&name.value).is_none_or(|column| table.ignores_case(column, Dialect::MySql));
        }
    });
    ignores
}

fn is_call_of(expression: &Expr, name: &str) -> bool {
    matches!(expression, Expr::Function(function) if function.name.to_string().eq_ignore_ascii_case(name))
}
