//! A check's SQL as a term of the plan. Whatever is not listed here is refused, by name.

use serde_json::json;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, Interval, UnaryOperator, Value,
};

use super::term::{Term, TermType, Translated, Untranslatable};
use super::{functions, pattern};
use crate::sql::parse::{is_named, named_field};
use crate::{Contract, Field, FieldType};

/// How deep a check may nest. Flink evaluates it by recursion.
const DEPTH: usize = 200;

/// Translates expressions, and knows the names that they can use.
pub(super) struct Translator<'a> {
    pub contract: &'a Contract,
    pub fields: &'a [(String, &'a Field)],
    /// In a constraint, the number of its field, which is all that it names.
    pub own: Option<usize>,
}

fn depth(json: &serde_json::Value) -> usize {
    json.as_array().map_or(0, |parts| 1 + parts.iter().map(depth).max().unwrap_or(0))
}

fn refused<T>(expr: &Expr) -> Translated<T> {
    Err(Untranslatable::Rule(format!("has `{}`", expr.to_string().chars().take(80).collect::<String>())))
}

/// The names along `a.b.c`.
fn names(expr: &Expr) -> Option<Vec<Ident>> {
    match expr {
        Expr::Identifier(name) => Some(vec![name.clone()]),
        Expr::CompoundIdentifier(names) => Some(names.clone()),
        Expr::CompoundFieldAccess { root, access_chain } => access_chain.iter().try_fold(names(root)?, |path, step| {
            let AccessExpr::Dot(name) = step else { return None };
            Some([path, names(name)?].concat())
        }),
        _ => None,
    }
}

/// `None` for a call over a window, or with more between its brackets than a list of expressions.
fn plain_arguments(call: &Function) -> Option<Vec<&Expr>> {
    let listed = match &call.args {
        _ if call.over.is_some() => return None,
        FunctionArguments::None => &[][..],
        FunctionArguments::List(list) if list.clauses.is_empty() => &list.args,
        _ => return None,
    };
    let plain = listed.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

fn interval(interval: &Interval) -> Option<Term> {
    let Expr::Value(amount) = &*interval.value else { return None };
    let (Value::SingleQuotedString(amount) | Value::Number(amount, _)) = &amount.value else { return None };
    let unit = interval.leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
    let text = format!("{amount} {unit}").to_lowercase();
    let words: Vec<_> = text.split_whitespace().collect();
    let length = |pair: &[&str]| {
        let millis: i64 = match pair.get(1)?.trim_end_matches('s') {
            "millisecond" => 1,
            "second" => 1_000,
            "minute" => 60_000,
            "hour" => 3_600_000,
            "day" => 86_400_000,
            "week" => 604_800_000,
            _ => return None,
        };
        pair[0].parse::<i64>().ok()?.checked_mul(millis * 1_000)
    };
    let micros = words.chunks(2).try_fold(0_i64, |sum, pair| sum.checked_add(length(pair)?))?;
    interval.last_field.is_none().then(|| Term::integer(micros, TermType::Interval))
}

fn cast(term: Term, to: &DataType) -> Translated<Term> {
    match (to.to_string().to_lowercase().as_str(), term.kind) {
        ("date", TermType::Timestamp) => Ok(Term::call("to date", [term], TermType::Date)),
        ("date", _) => term.to(TermType::Date),
        ("timestamp", _) => term.to(TermType::Timestamp),
        ("time", _) => term.to(TermType::Time),
        ("bigint", _) => term.to(TermType::Bigint),
        ("double" | "double precision", _) => term.to(TermType::Double),
        (name, _) => Err(Untranslatable::Rule(format!("casts to {name}"))),
    }
}

impl Translator<'_> {
    pub fn condition(&self, expr: &Expr) -> Translated<serde_json::Value> {
        let json = self.truth(expr)?.json;
        if depth(&json) > DEPTH { Err(Untranslatable::Rule(format!("nests more than {DEPTH} deep"))) } else { Ok(json) }
    }

    fn truth(&self, expr: &Expr) -> Translated<Term> {
        self.term(expr)?.to(TermType::Boolean)
    }

    fn terms<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Translated<Vec<Term>> {
        exprs.into_iter().map(|expr| self.term(expr)).collect()
    }

    pub fn term(&self, expr: &Expr) -> Translated<Term> {
        let is_null = |value: &Expr| Translated::Ok(Term::test("is null", [self.term(value)?]));
        let is = |value: &Expr, truth: &str| self.term(value)?.compare("same", Term::test(truth, []));
        match expr {
            _ if let Some(names) = names(expr) => self.column(&names).map_or_else(|| refused(expr), Ok),
            Expr::Nested(inner) => self.term(inner),
            Expr::Value(value) => match &value.value {
                Value::Null => Ok(Term::null()),
                Value::Boolean(truth) => Ok(Term::test(&truth.to_string(), [])),
                Value::Number(text, _) => Term::number(text),
                Value::SingleQuotedString(text) => Ok(Term::text(text)),
                _ => refused(expr),
            },
            Expr::Interval(length) => interval(length).map_or_else(|| refused(expr), Ok),
            Expr::TypedString(typed) => cast(self.term(&Expr::Value(typed.value.clone()))?, &typed.data_type),
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, format: None } => {
                cast(self.term(expr)?, data_type)
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => Ok(self.truth(expr)?.not(true)),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
                Expr::Value(value) if let Value::Number(text, _) = &value.value => Term::number(&format!("-{text}")),
                _ => Term::integer(0, TermType::Int).arithmetic("-", self.term(expr)?),
            },
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right),
            Expr::IsNull(value) | Expr::IsUnknown(value) => is_null(value),
            Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => Ok(is_null(value)?.not(true)),
            Expr::IsTrue(value) => is(value, "true"),
            Expr::IsFalse(value) => is(value, "false"),
            Expr::IsNotTrue(value) => Ok(is(value, "true")?.not(true)),
            Expr::IsNotFalse(value) => Ok(is(value, "false")?.not(true)),
            Expr::IsNotDistinctFrom(left, right) => self.term(left)?.compare("same", self.term(right)?),
            Expr::IsDistinctFrom(left, right) => Ok(self.term(left)?.compare("same", self.term(right)?)?.not(true)),
            Expr::InList { expr, list, negated } => {
                let (terms, _) = Term::unify(self.terms([&**expr].into_iter().chain(list))?)?;
                Ok(Term::test("in", terms).not(*negated))
            }
            Expr::Between { expr, negated, low, high } => {
                let (terms, _) = Term::unify(self.terms([&**expr, low, high])?)?;
                Ok(Term::test("between", terms).not(*negated))
            }
            Expr::Like { negated, any: false, expr: value, pattern, escape_char: None } => {
                let Some(like) = self.term(pattern)?.constant(&["text"]).map(pattern::like) else {
                    return refused(expr);
                };
                Ok(Term::test("matches", [self.term(value)?.to(TermType::Text)?, Term::text(&like)]).not(*negated))
            }
            Expr::Trim { trim_where: None, trim_what: None, expr, trim_characters: None } => {
                Ok(Term::call("trim", [self.term(expr)?.to(TermType::Text)?], TermType::Text))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Expr::Function(call) => self.call(call),
            _ => refused(expr),
        }
    }

    fn call(&self, call: &Function) -> Translated<Term> {
        let name = call.name.to_string().to_lowercase();
        let over = if call.over.is_some() { " OVER a window" } else { "" };
        let arguments = plain_arguments(call).ok_or_else(|| Untranslatable::Rule(format!("calls {name}(){over}")))?;
        functions::call(&name, self.terms(arguments)?)
    }

    fn column(&self, names: &[Ident]) -> Option<Term> {
        let numbered =
            |number: usize| Term { json: json!(["field", number]), kind: TermType::of(&self.fields[number].1.kind) };
        if self.own.is_some() {
            return self.own.map(numbered);
        }
        let (first, rest) = names.split_first()?;
        let Some(outer) = named_field(&self.contract.fields, first) else {
            let name = if first.quote_style.is_some() { first.value.clone() } else { first.value.to_lowercase() };
            let kind = match name.as_str() {
                _ if !rest.is_empty() => return self.column(rest).filter(|_| is_named(&self.contract.name, first)),
                "_timestamp" | "_event_time" | "_arrived_at" => TermType::Timestamp,
                "_partition" => TermType::Int,
                "_offset" => TermType::Bigint,
                _ => return None,
            };
            return Some(Term::call(&name, [], kind));
        };
        let field = rest.iter().try_fold(outer, |field, name| match &field.kind {
            FieldType::Object { fields, .. } => named_field(fields, name),
            _ => None,
        })?;
        self.fields.iter().position(|(_, other)| std::ptr::eq(*other, field)).map(numbered)
    }

    fn binary(&self, left: &Expr, op: &BinaryOperator, right: &Expr) -> Translated<Term> {
        let left = self.term(left)?;
        let sign = op.to_string().to_lowercase();
        let right = self.term(right)?;
        match sign.as_str() {
            "and" | "or" => Ok(Term::test(&sign, [left.to(TermType::Boolean)?, right.to(TermType::Boolean)?])),
            "||" => Ok(Term::call(&sign, [left.to(TermType::Text)?, right.to(TermType::Text)?], TermType::Text)),
            "=" | "<>" | "<" | "<=" | ">" | ">=" => left.compare(&sign, right),
            "+" | "-" | "*" | "/" | "%" => left.arithmetic(&sign, right),
            _ => Err(Untranslatable::Rule(format!("has the operator {op}"))),
        }
    }

    /// `["case", WHEN, THEN, ..., ELSE]`.
    fn case(&self, operand: Option<&Expr>, arms: &[CaseWhen], otherwise: Option<&Expr>) -> Translated<Term> {
        let mut results = self.terms(arms.iter().map(|arm| &arm.result))?;
        results.push(otherwise.map_or_else(|| Ok(Term::null()), |otherwise| self.term(otherwise))?);
        let (results, kind) = Term::unify(results)?;
        let mut parts = Vec::new();
        let operand = operand.map(|operand| self.term(operand)).transpose()?;
        for (index, result) in results.into_iter().enumerate() {
            match (arms.get(index), &operand) {
                (Some(arm), Some(operand)) if depth(&operand.json) == 1 => {
                    parts.push(operand.clone().compare("=", self.term(&arm.condition)?)?);
                }
                (Some(_), Some(_)) => {
                    return Err(Untranslatable::Rule("has a CASE on a computed value; write CASE WHEN".into()));
                }
                (Some(arm), None) => parts.push(self.truth(&arm.condition)?),
                (None, _) => {}
            }
            parts.push(result);
        }
        Ok(Term::call("case", parts, kind))
    }
}
