//! Rewrites another tool's SQL so that it computes on the values in `json` columns, and not on their JSON text.
//!
//! `qty * price > 0` becomes `json_number(qty) * json_number(price) > 0`. A use that is not known here is refused.

use std::collections::HashMap;

use serde_json::Value as Json;
use sqlparser::ast::{BinaryOperator, Expr, Function, FunctionArguments, Query, SelectItem, UnaryOperator, VisitMut};

use super::functions::{FunctionKind, kind_of_function};
use super::operand::{
    BOOLEAN, Gives, JSON, arguments, column_name, compare, comparison, constant, convert, gives_of_constant,
    gives_of_type, spelled_constant, written,
};
use super::reading::{Reading, listed_in};
use super::{Skip, skip};
use crate::read::quoted;
use crate::sql::visit::{SqlPart, visit};

const MAX_DEPTH: usize = 100;
const MAX_REWRITTEN_BYTES: usize = 128 << 10;

pub(super) struct JsonRewriter {
    /// What each column holds, by its name in lower case.
    pub columns: HashMap<String, Reading>,
    pub depth: usize,
}

impl JsonRewriter {
    /// Rewrites each outermost expression of a tree. One that gives `json` is then read as `wanted`, unless it is a
    /// column that a query only hands on.
    pub fn tree(&mut self, tree: &mut impl VisitMut, wanted: Option<Reading>) -> Result<(), Skip> {
        let mut outcome = Ok(());
        let mut open = 0_usize;
        visit(tree, &mut |part| match part {
            SqlPart::Enter(expression) => {
                if open == 0 && outcome.is_ok() {
                    outcome = self.root(expression, wanted);
                }
                open += 1;
            }
            SqlPart::Leave => open -= 1,
            _ => {}
        });
        outcome
    }

    fn root(&mut self, expression: &mut Expr, wanted: Option<Reading>) -> Result<(), Skip> {
        match (self.rewrite(expression)?, wanted) {
            (Gives::Extreme, _) => convert(expression, Gives::Extreme, Reading::Exact),
            (_, None) if column_name(expression).is_some() => {}
            (gives, wanted) => convert(expression, gives, wanted.unwrap_or(Reading::Text)),
        }
        Ok(())
    }

    fn rewrite(&mut self, expression: &mut Expr) -> Result<Gives, Skip> {
        if self.depth == MAX_DEPTH {
            return skip(format!("its SQL nests more than {MAX_DEPTH} deep over columns of no stated type"));
        }
        self.depth += 1;
        let gives = self.rewrite_parts(expression);
        self.depth -= 1;
        gives
    }

    /// Rewrites each operand, and reads those that give `json` in one way.
    fn read<'e>(&mut self, operands: impl IntoIterator<Item = &'e mut Expr>, reading: Reading) -> Result<(), Skip> {
        for operand in operands {
            let gives = self.rewrite(operand)?;
            convert(operand, gives, reading);
        }
        Ok(())
    }

    /// Rewrites operands that must be of one type, which is that of the first that has one.
    fn unify<'e>(&mut self, operands: impl IntoIterator<Item = &'e mut Expr>) -> Result<Gives, Skip> {
        let mut all = Vec::new();
        for operand in operands.into_iter().filter(|operand| constant(operand) != Some(Json::Null)) {
            all.push((self.rewrite(operand)?, operand));
        }
        if all.iter().all(|(gives, _)| *gives == JSON) {
            return Ok(if all.is_empty() { Gives::Unknown } else { JSON });
        }
        let known = all.iter().find_map(|(gives, _)| gives.reading());
        let is_untyped = all.iter().any(|(gives, _)| matches!(*gives, JSON | Gives::Extreme));
        if !is_untyped {
            return Ok(known.map_or(Gives::Unknown, Gives::Value));
        }
        let reading = known.unwrap_or(Reading::Exact);
        for (gives, operand) in all {
            convert(operand, gives, reading);
        }
        Ok(Gives::Value(reading))
    }

    fn rewrite_parts(&mut self, expression: &mut Expr) -> Result<Gives, Skip> {
        use Reading::{Boolean, Exact, Text, Timestamp};
        if let Some(name) = column_name(expression) {
            return Ok(self.column(name));
        }
        let (operands, reading, gives): (Vec<&mut Expr>, _, _) = match expression {
            Expr::Nested(inner) => return self.rewrite(inner),
            Expr::Value(_) => return Ok(gives_of_constant(expression)),
            Expr::Interval(_) => return Ok(Gives::Interval),
            Expr::TypedString(typed) => return Ok(gives_of_type(&typed.data_type)),
            Expr::BinaryOp { op, .. } if comparison(op).is_some() => return self.comparisons(expression),
            Expr::Between { .. } | Expr::InList { .. } => return self.comparisons(expression),
            Expr::BinaryOp { left, op: BinaryOperator::Plus | BinaryOperator::Minus, right } => {
                return self.sum(left, right);
            }
            Expr::Function(call) => return self.call(call),
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                if self.unify([&mut **left, &mut **right])? == JSON {
                    convert(left, JSON, Reading::Key);
                    convert(right, JSON, Reading::Key);
                }
                return Ok(BOOLEAN);
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let tested = conditions.iter_mut().map(|when| &mut when.condition);
                match operand {
                    Some(operand) => _ = self.unify(tested.chain([&mut **operand]))?,
                    None => self.read(tested, Boolean)?,
                }
                return self
                    .unify(conditions.iter_mut().map(|when| &mut when.result).chain(else_result.as_deref_mut()));
            }
            Expr::Subquery(query) => return self.subquery(query),
            Expr::Exists { subquery, .. } => return self.tree(subquery, None).map(|()| BOOLEAN),
            Expr::InSubquery { expr, subquery, .. } => {
                let left = self.rewrite(expr)?;
                match self.subquery(subquery)? {
                    Gives::Value(reading) if left == JSON => convert(expr, left, reading),
                    right if left == JSON || right == JSON => {
                        return skip("its SQL looks for a value of no stated type");
                    }
                    _ => {}
                }
                return Ok(BOOLEAN);
            }
            Expr::IsNull(operand) | Expr::IsNotNull(operand) => (vec![operand], Reading::Json, BOOLEAN),
            Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
                (vec![left, right], Boolean, BOOLEAN)
            }
            Expr::IsTrue(operand)
            | Expr::IsNotTrue(operand)
            | Expr::IsFalse(operand)
            | Expr::IsNotFalse(operand)
            | Expr::UnaryOp { op: UnaryOperator::Not, expr: operand } => (vec![operand], Boolean, BOOLEAN),
            Expr::BinaryOp {
                left,
                op: BinaryOperator::Multiply | BinaryOperator::Divide | BinaryOperator::Modulo,
                right,
            } => (vec![left, right], Exact, Gives::Value(Exact)),
            Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, expr }
            | Expr::Ceil { expr, .. }
            | Expr::Floor { expr, .. } => (vec![expr], Exact, Gives::Value(Exact)),
            Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
                (vec![left, right], Text, Gives::Value(Text))
            }
            Expr::BinaryOp {
                left: expr,
                op: BinaryOperator::PGRegexMatch | BinaryOperator::PGRegexNotMatch | BinaryOperator::PGRegexIMatch,
                right: pattern,
            }
            | Expr::Like { expr, pattern, .. }
            | Expr::ILike { expr, pattern, .. } => (vec![expr, pattern], Text, BOOLEAN),
            Expr::Position { expr, r#in } => (vec![expr, r#in], Text, Gives::Value(Exact)),
            Expr::Trim { expr, .. } => (vec![expr], Text, Gives::Value(Text)),
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                self.read(substring_from.as_deref_mut().into_iter().chain(substring_for.as_deref_mut()), Exact)?;
                (vec![expr], Text, Gives::Value(Text))
            }
            Expr::Extract { expr, .. } => (vec![expr], Timestamp, Gives::Value(Exact)),
            Expr::Cast { expr, data_type, .. } => (vec![expr], Text, gives_of_type(data_type)),
            _ => return self.refuse_json(expression),
        };
        self.read(operands, reading)?;
        Ok(gives)
    }

    fn column(&self, name: &str) -> Gives {
        self.columns.get(&name.to_lowercase()).copied().map_or(Gives::Unknown, Gives::Value)
    }

    fn refuse_json(&self, expression: &mut Expr) -> Result<Gives, Skip> {
        let mut found = None;
        visit(expression, &mut |part| {
            if let SqlPart::Name(name) = part
                && self.columns.get(&name.value.to_lowercase()) == Some(&Reading::Json)
            {
                found.get_or_insert(name.value.clone());
            }
        });
        match found {
            Some(name) => skip(format!("its SQL uses {} in a way that needs its type to be stated", quoted(&name))),
            None => Ok(Gives::Unknown),
        }
    }

    /// What the first column of a query holds.
    fn subquery(&mut self, query: &mut Query) -> Result<Gives, Skip> {
        let gives = match query.body.as_select().and_then(|select| select.projection.first()) {
            Some(SelectItem::UnnamedExpr(first) | SelectItem::ExprWithAlias { expr: first, .. }) => {
                match (column_name(first), first) {
                    (Some(name), _) => self.column(name),
                    // `root` reads the values under `min` and `max` as numbers.
                    (_, Expr::Function(call)) if !call.to_string().contains("SELECT") => {
                        match self.call(&mut call.clone())? {
                            Gives::Extreme => Gives::Value(Reading::Exact),
                            JSON => Gives::Value(Reading::Text),
                            gives => gives,
                        }
                    }
                    _ => Gives::Unknown,
                }
            }
            _ => Gives::Unknown,
        };
        self.tree(query, None)?;
        Ok(gives)
    }

    fn sum(&mut self, left: &mut Expr, right: &mut Expr) -> Result<Gives, Skip> {
        const TIME: Gives = Gives::Value(Reading::Timestamp);
        let sides = [self.rewrite(left)?, self.rewrite(right)?];
        let (reading, gives) = match sides {
            [Gives::Interval, Gives::Interval] => (Reading::Timestamp, Gives::Interval),
            [Gives::Interval, _] | [_, Gives::Interval] => (Reading::Timestamp, TIME),
            [TIME, _] | [_, TIME] => (Reading::Timestamp, Gives::Unknown),
            _ => (Reading::Exact, Gives::Value(Reading::Exact)),
        };
        convert(left, sides[0], reading);
        convert(right, sides[1], reading);
        Ok(gives)
    }

    /// `a < b`, `a BETWEEN b AND c` or `a IN (b, c)`.
    fn comparisons(&mut self, expression: &mut Expr) -> Result<Gives, Skip> {
        let (subject, mut others, is_negated, joint): (_, Vec<(&str, &mut Expr)>, _, _) = match expression {
            Expr::BinaryOp { left, op, right } => (left, vec![(comparison(op).unwrap_or("="), right)], false, ""),
            Expr::Between { expr, negated, low, high } => (expr, vec![(">=", low), ("<=", high)], *negated, " AND "),
            Expr::InList { expr, list, negated } => {
                (expr, list.iter_mut().map(|item| ("=", item)).collect(), *negated, " OR ")
            }
            _ => return Ok(Gives::Unknown),
        };
        let left = self.rewrite(subject)?;
        let rights = others.iter_mut().map(|(_, other)| self.rewrite(other)).collect::<Result<Vec<_>, _>>()?;
        if !rights.iter().chain([&left]).any(|gives| matches!(*gives, JSON | Gives::Extreme)) {
            return Ok(BOOLEAN);
        }
        let listed: Option<Vec<_>> = others.iter().map(|(_, other)| spelled_constant(other)).collect();
        let sql = match listed.filter(|_| left == JSON && joint == " OR ") {
            Some(listed) => listed_in(&subject.to_string(), &Vec::from_iter(listed.iter().map(String::as_str))),
            None => {
                // Each comparison repeats the subject, so one list inside another multiplies.
                if subject.to_string().len() * others.len() > MAX_REWRITTEN_BYTES {
                    return skip("its SQL grows too long over columns of no stated type");
                }
                let each = others.iter().zip(rights).map(|((operator, other), right)| {
                    compare((Expr::clone(subject), left), operator, (Expr::clone(other), right))
                });
                each.collect::<Vec<_>>().join(joint)
            }
        };
        *expression = written(match (is_negated, joint) {
            (true, _) => format!("(NOT ({sql}))"),
            (false, "") => sql,
            (false, _) => format!("({sql})"),
        });
        Ok(BOOLEAN)
    }

    fn call(&mut self, call: &mut Function) -> Result<Gives, Skip> {
        self.read(call.filter.as_deref_mut(), Reading::Boolean)?;
        self.read(call.within_group.iter_mut().map(|order| &mut order.expr), Reading::Double)?;
        let is_distinct = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some());
        match kind_of_function(&call.name.to_string().to_lowercase()) {
            Some(FunctionKind::Typed { takes, gives }) => {
                let takes = if takes == Reading::Json && is_distinct { Reading::Key } else { takes };
                self.read(arguments(call), takes).map(|()| Gives::Value(gives))
            }
            Some(FunctionKind::Choice) => self.unify(arguments(call)),
            Some(FunctionKind::Extreme) => {
                self.unify(arguments(call)).map(|gives| if gives == JSON { Gives::Extreme } else { gives })
            }
            Some(FunctionKind::OfArrays) | None => self.refuse_json(&mut Expr::Function(call.clone())),
        }
    }
}
