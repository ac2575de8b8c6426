//! Expressions. Most forms of SQL's syntax become calls.

use sqlparser::ast::{self, BinaryOperator, Expr as E, UnaryOperator};

use super::{Binder, Bound, Typed, known, name, trim_function};
use crate::error::{Error, Result};
use crate::functions::SetFunction;
use crate::plan::Expr;
use crate::types::Type;
use crate::value::Value;

/// As many as the Postgres protocol can carry.
const MAX_PARAMETERS: usize = u16::MAX as usize;

impl Binder<'_> {
    pub(super) fn exprs<'e>(&mut self, all: impl IntoIterator<Item = &'e E>) -> Result<Vec<Typed>> {
        all.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn expr_as(&mut self, expr: &E, kind: Type) -> Result<Expr> {
        let typed = self.expr(expr)?;
        Ok(self.convert(typed, kind))
    }

    pub(super) fn condition(&mut self, condition: &E) -> Result<Expr> {
        self.expr_as(condition, Type::BOOL)
    }

    pub(super) fn expr(&mut self, expr: &E) -> Result<Typed> {
        Ok(match expr {
            E::Nested(inner) | E::Collate { expr: inner, .. } => self.expr(inner)?,
            E::Value(value) => self.literal(&value.value)?,
            E::TypedString(typed) => {
                let value = self.literal(&typed.value.value)?;
                self.cast(value, &typed.data_type)
            }
            E::Cast { expr, data_type, .. } => {
                let value = self.expr(expr)?;
                self.cast(value, data_type)
            }
            E::Identifier(column) => self.reference(&[name(column)])?,
            E::CompoundIdentifier(parts) => self.reference(&parts.iter().map(name).collect::<Vec<_>>())?,
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            E::Function(call) => self.function(call)?,
            E::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            E::UnaryOp { op: UnaryOperator::Not, expr } => self.call_on("not", [&**expr])?,
            E::UnaryOp { op: UnaryOperator::Plus, expr } => self.expr(expr)?,
            E::UnaryOp { op: UnaryOperator::Minus, expr } => {
                let sides = vec![Typed::literal(0, Type::INT2), self.expr(expr)?];
                self.call("-", sides)
            }
            E::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            E::Array(array) => {
                let items = self.exprs(&array.elem)?;
                let (items, kind) = self.unify(items);
                Typed::new(Expr::Array(items).once(), kind.array())
            }
            E::Tuple(fields) => record(self.exprs(fields)?),
            E::Subquery(query) => {
                let bound = self.query(query)?;
                let kind = only_column(&bound)?;
                Typed::new(Expr::Scalar(bound.query), known(kind))
            }
            E::Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let mut arguments = vec![self.expr(expr)?];
                arguments.push(substring_from.as_ref().map_or(Ok(Typed::literal(1, Type::INT4)), |it| self.expr(it))?);
                arguments.extend(self.exprs(substring_for.as_deref())?);
                self.call(if *shorthand { "substr" } else { "substring" }, arguments)
            }
            E::Trim { trim_where, trim_what, expr, trim_characters } => {
                let arguments =
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten());
                self.call_on(trim_function(trim_where.as_ref()), arguments)?
            }
            E::Position { expr, r#in } => self.call_on("strpos", [&**r#in, &**expr])?,
            E::Extract { field: ast::DateTimeField::Epoch, expr, .. } => self.call_on("extract_epoch", [&**expr])?,
            E::AtTimeZone { timestamp, time_zone } if time_zone.to_string().eq_ignore_ascii_case("'utc'") => {
                self.expr(timestamp)?
            }
            E::Floor { expr, .. } => self.call_on("floor", [&**expr])?,
            E::Ceil { expr, .. } => self.call_on("ceil", [&**expr])?,
            _ => self.predicate(expr)?,
        })
    }

    fn literal(&mut self, value: &ast::Value) -> Result<Typed> {
        Ok(match value {
            ast::Value::Null => Typed::literal(Value::Null, Type::UNKNOWN),
            ast::Value::Boolean(value) => Typed::literal(*value, Type::BOOL),
            ast::Value::Number(digits, _) => {
                match (digits.parse::<i32>(), digits.parse::<i64>(), digits.parse::<f64>()) {
                    (Ok(number), ..) => Typed::literal(number, Type::INT4),
                    (_, Ok(number), _) => Typed::literal(number, Type::INT8),
                    (.., number) => Typed::literal(number.map_err(|_| Error::unsupported(value))?, Type::NUMERIC),
                }
            }
            ast::Value::Placeholder(own) => self.parameter(own)?,
            _ => Typed::literal(value.clone().into_string().ok_or_else(|| Error::unsupported(value))?, Type::UNKNOWN),
        })
    }

    /// Its value comes as text, so one with a type is cast to it.
    fn parameter(&mut self, own: &str) -> Result<Typed> {
        let number = own.strip_prefix('$').and_then(|number| number.parse().ok());
        let number = number.filter(|number| (1..=MAX_PARAMETERS).contains(number));
        let place = number.ok_or_else(|| Error::invalid(format!("there is no parameter {own}")))? - 1;
        self.parameters.resize(self.parameters.len().max(place + 1), Type::UNKNOWN);
        let kind = self.parameters[place];
        Ok(Typed::new(self.convert(Typed::new(Expr::Parameter(place), Type::UNKNOWN), kind), kind))
    }

    fn cast(&mut self, value: Typed, to: &ast::DataType) -> Typed {
        match Type::named(&to.to_string()) {
            Some(kind) => Typed::new(self.convert(value, kind), kind),
            None => {
                let error = Error::invalid(format!("there is no type `{to}`"));
                Typed::new(Expr::Failing(error, vec![value.expr]), Type::UNKNOWN)
            }
        }
    }

    pub(super) fn reference(&mut self, parts: &[String]) -> Result<Typed> {
        match (self.column(parts)?, parts) {
            (Some(column), _) => Ok(column),
            (None, [function]) if ["current_schema", "current_role"].contains(&function.as_str()) => {
                Ok(self.call(function, Vec::new()))
            }
            (None, [table]) if let Some(columns) = self.scopes.iter().rev().find_map(|scope| scope.table(table)) => {
                let row = record(columns.iter().filter(|it| !it.is_hidden).map(|it| it.value.clone()).collect());
                self.reads.extend(row.expr.slots());
                Ok(row)
            }
            (None, _) => Err(Error::UnknownColumn(parts.last().cloned().unwrap_or_default())),
        }
    }

    /// Subscripts and fields. The parser also puts the rest of a dotted name here.
    fn access(&mut self, root: &E, mut chain: &[ast::AccessExpr]) -> Result<Typed> {
        let mut value = match root {
            E::Identifier(first) => {
                let mut parts = vec![name(first)];
                while let [ast::AccessExpr::Dot(E::Identifier(next)), rest @ ..] = chain {
                    parts.push(name(next));
                    chain = rest;
                }
                self.reference(&parts)?
            }
            other => self.expr(other)?,
        };
        for access in chain {
            value = match access {
                ast::AccessExpr::Dot(E::Identifier(field)) => self.field(value, &name(field)),
                ast::AccessExpr::Subscript(ast::Subscript::Index { index }) => {
                    let parts = [value.expr, self.expr_as(index, Type::INT4)?];
                    Typed::new(Expr::Item(Box::new(parts)), value.kind.item().unwrap_or(Type::UNKNOWN))
                }
                ast::AccessExpr::Subscript(ast::Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
                    let mut bound = |given: &Option<E>, widest: i64| {
                        given.as_ref().map_or(Ok(Expr::Value(widest.into())), |given| self.expr_as(given, Type::INT4))
                    };
                    let parts = [value.expr, bound(lower_bound, 1)?, bound(upper_bound, i64::MAX)?];
                    Typed::new(Expr::Slice(Box::new(parts)), value.kind)
                }
                other => return Err(Error::unsupported(other)),
            };
        }
        Ok(value)
    }

    fn field(&mut self, record: Typed, field: &str) -> Typed {
        let Some((place, kind)) = SetFunction::field(field) else {
            return Typed::new(Expr::Failing(Error::UnknownColumn(field.into()), vec![record.expr]), Type::UNKNOWN);
        };
        let value = Box::new(Expr::Item(Box::new([record.expr, Expr::Value((place + 1).into())])));
        Typed::new(Expr::Cast { value, from: Type::UNKNOWN, to: kind }, kind)
    }

    fn binary(&mut self, left: &E, operator: &BinaryOperator, right: &E) -> Result<Typed> {
        if let BinaryOperator::And | BinaryOperator::Or = operator {
            let sides = vec![self.condition(left)?, self.condition(right)?];
            let both = if *operator == BinaryOperator::And { Expr::And(sides) } else { Expr::Or(sides) };
            return Ok(Typed::new(both, Type::BOOL));
        }
        let mut sides = self.exprs([left, right])?;
        if *operator != BinaryOperator::StringConcat || sides.iter().all(|side| side.kind.item().is_none()) {
            return Ok(self.call(&symbol(operator), sides));
        }
        for side in sides.iter_mut().filter(|side| side.kind.item().is_none() && side.kind != Type::UNKNOWN) {
            *side = Typed::new(Expr::Array(vec![side.expr.clone()]), side.kind.array());
        }
        Ok(self.call("array_cat", sides))
    }

    fn case(&mut self, operand: Option<&E>, branches: &[ast::CaseWhen], otherwise: Option<&E>) -> Result<Typed> {
        let operand = operand.map(|operand| self.expr(operand)).transpose()?;
        let mut conditions = Vec::new();
        for branch in branches {
            conditions.push(match &operand {
                Some(operand) => {
                    let sides = vec![operand.clone(), self.expr(&branch.condition)?];
                    self.call("=", sides).expr
                }
                None => self.condition(&branch.condition)?,
            });
        }
        conditions.push(Expr::Value(true.into()));
        let results = self.exprs(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        let (results, kind) = self.unify(results);
        Ok(Typed::new(Expr::Case(conditions.into_iter().zip(results).map(Into::into).collect()), kind))
    }
}

pub(super) fn record(fields: Vec<Typed>) -> Typed {
    Typed::new(Expr::Array(fields.into_iter().map(|field| field.expr).collect()), Type::RECORD)
}

pub(super) fn only_column(bound: &Bound) -> Result<Type> {
    match bound.columns[..] {
        [(_, kind)] => Ok(kind),
        _ => Err(Error::invalid("a subquery that is used as a value must have one column")),
    }
}

/// `OPERATOR(pg_catalog.~)` is `~`.
pub(super) fn symbol(operator: &BinaryOperator) -> String {
    match operator {
        BinaryOperator::PGCustomBinaryOperator(parts) => parts.last().cloned().unwrap_or_default(),
        other => other.to_string(),
    }
}
