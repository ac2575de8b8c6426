//! Conditions that have syntax of their own, such as `IN`, `LIKE` and `= ANY`.

use sqlparser::ast::{self, Expr as E};

use super::expr::{only_column, symbol};
use super::{Binder, Typed, known};
use crate::error::{Error, Result};
use crate::functions::Function;
use crate::plan::{Expr, Quantifier};
use crate::types::Type;

impl Binder<'_> {
    pub(super) fn predicate(&mut self, expr: &E) -> Result<Typed> {
        let (test, is_negated) = match expr {
            E::IsNull(value) | E::IsUnknown(value) => (self.is(value, None)?, false),
            E::IsNotNull(value) | E::IsNotUnknown(value) => (self.is(value, None)?, true),
            E::IsTrue(value) => (self.is(value, Some(true))?, false),
            E::IsNotTrue(value) => (self.is(value, Some(true))?, true),
            E::IsFalse(value) => (self.is(value, Some(false))?, false),
            E::IsNotFalse(value) => (self.is(value, Some(false))?, true),
            E::IsNotDistinctFrom(left, right) => (self.call_on("is_not_distinct_from", [&**left, &**right])?, false),
            E::IsDistinctFrom(left, right) => (self.call_on("is_not_distinct_from", [&**left, &**right])?, true),
            E::Between { expr, negated, low, high } => {
                let bounds =
                    vec![self.call_on(">=", [&**expr, &**low])?.expr, self.call_on("<=", [&**expr, &**high])?.expr];
                (Typed::new(Expr::And(bounds), Type::BOOL), *negated)
            }
            E::Like { negated, any: false, expr, pattern, escape_char } => {
                (self.like("~~", *negated, expr, pattern, escape_char.as_deref())?, false)
            }
            E::ILike { negated, any: false, expr, pattern, escape_char } => {
                (self.like("~~*", *negated, expr, pattern, escape_char.as_deref())?, false)
            }
            E::Like { negated, any: true, expr, pattern, .. } => {
                (self.quantified(Quantifier::Any, expr, if *negated { "!~~" } else { "~~" }, pattern)?, false)
            }
            E::ILike { negated, any: true, expr, pattern, .. } => {
                (self.quantified(Quantifier::Any, expr, if *negated { "!~~*" } else { "~~*" }, pattern)?, false)
            }
            E::SimilarTo { negated, expr, pattern, escape_char } => {
                (self.call_on("similar_to", [&**expr, &**pattern].into_iter().chain(escape_char.as_deref()))?, *negated)
            }
            E::AnyOp { left, compare_op, right, .. } => {
                (self.quantified(Quantifier::Any, left, &symbol(compare_op), right)?, false)
            }
            E::AllOp { left, compare_op, right } => {
                (self.quantified(Quantifier::All, left, &symbol(compare_op), right)?, false)
            }
            E::InList { expr, list, negated } => (self.in_list(expr, list)?, *negated),
            E::InSubquery { expr, subquery, negated } => (self.in_subquery(expr, subquery)?, *negated),
            E::Exists { subquery, negated } => {
                (Typed::new(Expr::Exists(self.query(subquery)?.query), Type::BOOL), *negated)
            }
            other => (Typed::new(Expr::Failing(Error::unsupported(other), Vec::new()), Type::UNKNOWN), false),
        };
        Ok(if is_negated { self.call("not", vec![test]) } else { test })
    }

    fn is(&mut self, value: &E, truth: Option<bool>) -> Result<Typed> {
        let kind = if truth.is_some() { Type::BOOL } else { Type::UNKNOWN };
        let sides = vec![self.expr(value)?, Typed::literal(truth, kind)];
        Ok(self.call("is_not_distinct_from", sides))
    }

    fn like(&mut self, operator: &str, is_negated: bool, value: &E, pattern: &E, escape: Option<&E>) -> Result<Typed> {
        let operator = format!("{}{operator}", if is_negated { "!" } else { "" });
        // The parser takes `LIKE ALL (array)` for a call.
        if let E::Function(call) = pattern
            && call.name.to_string().eq_ignore_ascii_case("all")
            && let ast::FunctionArguments::List(list) = &call.args
            && let [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(patterns))] = &list.args[..]
        {
            return self.quantified(Quantifier::All, value, &operator, patterns);
        }
        self.call_on(&operator, [value, pattern].into_iter().chain(escape))
    }

    fn quantified(&mut self, quantifier: Quantifier, left: &E, operator: &str, right: &E) -> Result<Typed> {
        let operator = Function::named(operator).ok_or_else(|| Error::unsupported(&operator))?;
        let value = self.expr(left)?;
        let array = match right {
            E::Subquery(query) => self.collected(query)?,
            _ => self.expr(right)?,
        };
        Ok(self.compare_items(quantifier, operator, value, array))
    }

    fn compare_items(
        &mut self,
        quantifier: Quantifier,
        operator: &'static Function,
        value: Typed,
        array: Typed,
    ) -> Typed {
        let (array, value) = self.unify_with_items(array, value);
        Typed::new(Expr::Quantified(quantifier, operator, Box::new([value, array.expr])), Type::BOOL)
    }

    /// The rows of a query as an array.
    pub(super) fn collected(&mut self, query: &ast::Query) -> Result<Typed> {
        let bound = self.query(query)?;
        let kind = only_column(&bound).map_or(Type::RECORD, known);
        Ok(Typed::new(Expr::Collected(bound.query).once(), kind.array()))
    }

    fn in_list(&mut self, value: &E, list: &[E]) -> Result<Typed> {
        let mut all = self.exprs([value].into_iter().chain(list))?;
        if all[1..].iter().any(|item| !item.expr.slots().is_empty()) {
            let value = all.remove(0);
            let tests = all.into_iter().map(|item| self.call("=", vec![value.clone(), item]).expr);
            return Ok(Typed::new(Expr::Or(tests.collect()), Type::BOOL));
        }
        // As rows, a long list of constants gets an index.
        let (mut all, kind) = self.unify(all);
        let value = all.remove(0);
        let rows = all.into_iter().map(|item| vec![Typed::new(item, kind)]).collect();
        let list = self.nested(|binder| binder.values(rows))?;
        Ok(Typed::new(Expr::In(Box::new(value), list.query), Type::BOOL))
    }

    fn in_subquery(&mut self, value: &E, query: &ast::Query) -> Result<Typed> {
        let value = self.expr(value)?;
        if value.kind == Type::RECORD
            && let Some(equals) = Function::named("=")
        {
            let rows = self.collected(query)?;
            return Ok(self.compare_items(Quantifier::Any, equals, value, rows));
        }
        let bound = self.query(query)?;
        let kind = known(value.kind.common(only_column(&bound)?));
        let rows = self.with_types(bound, &[(String::new(), kind)])?;
        Ok(Typed::new(Expr::In(Box::new(self.convert(value, kind)), rows), Type::BOOL))
    }
}
