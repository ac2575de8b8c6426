//! Functions that evaluate an expression for each item of an array: `array_any_match(lines, line -> (line['qty'] < 1))`.

use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::HigherOrderUDF;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, LambdaFunction, LambdaFunctionParameter,
    LambdaSyntax, OneOrManyWithParens,
};

const NAMES: [&str; 3] = ["array_any_match", "array_filter", "array_transform"];

pub(super) static FUNCTIONS: LazyLock<Vec<Arc<HigherOrderUDF>>> = LazyLock::new(|| {
    let all = SessionStateDefaults::default_higher_order_functions();
    all.into_iter().filter(|function| NAMES.contains(&function.name())).collect()
});

/// The parser takes `->` for an operator. In the last argument of one of these functions it makes a lambda.
pub(super) fn settle(expr: &mut Expr) {
    if let Expr::Function(call) = expr
        && NAMES.contains(&call.name.to_string().to_lowercase().as_str())
        && let FunctionArguments::List(arguments) = &mut call.args
        && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(last))) = arguments.args.last_mut()
        && let Expr::BinaryOp { left, op: BinaryOperator::Arrow, right } = last
        && let Expr::Identifier(name) = &**left
    {
        let params = OneOrManyWithParens::One(LambdaFunctionParameter { name: name.clone(), data_type: None });
        *last = Expr::Lambda(LambdaFunction { params, body: right.clone(), syntax: LambdaSyntax::Arrow });
    }
}
