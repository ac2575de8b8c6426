//! Parses an expression, and walks its tree.

use std::collections::HashMap;
use std::rc::Rc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};

use super::collections::Items;
use super::error::{MAX_DEPTH, MAX_EXPRESSION_BYTES, MAX_SQL_BYTES, MAX_STEPS, Translated, Untranslatable};
use super::functions;
use super::scalar::{Constant, Kind, Scalar};
use super::value::{Value, no_operation};
use crate::sql::sql;

/// The items of macros are numbered from here, clear of those of the lists around a rule's field.
const FIRST_LEVEL: usize = 100;

/// The names that an expression may use. One that has no value is a fault only if it is used.
pub(crate) type Variables<'a> = [(&'a str, Translated<Value>)];

#[derive(Default)]
pub(crate) struct Translator {
    /// A rule on a type is translated for each field of that type.
    parsed: HashMap<String, Translated<Rc<IdedExpr>>>,
    /// The values of Protobuf's enums, by names such as `shop.Status.PAID`.
    constants: HashMap<String, i32>,
}

impl Translator {
    pub fn with_constants(constants: HashMap<String, i32>) -> Self {
        Self { constants, ..Self::default() }
    }

    /// The condition that an expression gives `true`, or an empty message.
    pub fn condition(&mut self, expression: &str, variables: &Variables) -> Translated<Value> {
        let tree = self.parsed.entry(expression.to_owned()).or_insert_with(|| parse(expression)).clone()?;
        let variables = variables.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect();
        Walk { variables, constants: &self.constants, depth: 0, steps: 0 }.verdict(&tree)
    }
}

fn parse(expression: &str) -> Translated<Rc<IdedExpr>> {
    if expression.len() > MAX_EXPRESSION_BYTES {
        return Err(Untranslatable::TooLong);
    }
    let parser = cel::parser::Parser::new().max_recursion_depth(MAX_DEPTH).enable_ident_escape_syntax(true);
    parser.parse(expression).map(Rc::new).map_err(|errors| {
        let first = errors.errors.first().map_or("", |error| &error.msg);
        if first.contains("Recursion limit") {
            return Untranslatable::TooDeep;
        }
        Untranslatable::Syntax(first.chars().take(160).collect())
    })
}

struct Walk<'a> {
    /// The innermost comes last.
    variables: Vec<(String, Translated<Value>)>,
    constants: &'a HashMap<String, i32>,
    depth: u16,
    steps: usize,
}

/// The name and the arguments of a call.
fn as_call(expr: &IdedExpr) -> Option<(&str, &[IdedExpr])> {
    let Expr::Call(call) = &expr.expr else { return None };
    Some((&call.func_name, &call.args))
}

fn as_text(expr: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &expr.expr { Some(text.inner()) } else { None }
}

/// Whether it is a text that is never empty, however the values in it are written.
fn is_message(mut expr: &IdedExpr) -> bool {
    let is_text = |expr| as_text(expr).is_some_and(|text| !text.is_empty());
    while let Some((operators::ADD, [left, right])) = as_call(expr) {
        if is_text(right) {
            return true;
        }
        expr = left;
    }
    match &expr.expr {
        Expr::Call(CallExpr { func_name, target: Some(template), .. }) if func_name == "format" => {
            as_text(template).is_some_and(|template| !template.replace("%s", "").replace("%x", "").is_empty())
        }
        _ => is_text(expr),
    }
}

/// Such as `shop.Status.PAID`.
fn dotted_name(mut expr: &IdedExpr) -> Option<String> {
    let mut parts = Vec::new();
    while let Expr::Select(select) = &expr.expr {
        parts.push(select.field.as_str());
        expr = &select.operand;
    }
    let Expr::Ident(first) = &expr.expr else { return None };
    parts.push(first);
    parts.reverse();
    Some(parts.join("."))
}

impl Walk<'_> {
    fn within_limits(&mut self, step: impl FnOnce(&mut Self) -> Translated<Value>) -> Translated<Value> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(Untranslatable::TooLarge);
        }
        if self.depth >= MAX_DEPTH {
            return Err(Untranslatable::TooDeep);
        }
        self.depth += 1;
        let value = step(self);
        self.depth -= 1;
        value
            .and_then(|value| if value.sql_bytes() > MAX_SQL_BYTES { Err(Untranslatable::TooLarge) } else { Ok(value) })
    }

    /// A message need not be translated for it to be known that there is one.
    fn verdict(&mut self, expr: &IdedExpr) -> Translated<Value> {
        if let Some((operators::CONDITIONAL, [condition, then, otherwise])) = as_call(expr) {
            return self.within_limits(|walk| walk.choose([condition, then, otherwise], Self::verdict));
        }
        if is_message(expr) {
            return Ok(false.into());
        }
        let value = self.value(expr)?;
        match value.kind() {
            Some(Kind::Bool) => Ok(value),
            Some(Kind::String) => value.is_zero(),
            _ => Err(Untranslatable::Feature("a result that is neither a bool nor a string")),
        }
    }

    fn choose(
        &mut self,
        [condition, then, otherwise]: [&IdedExpr; 3],
        branch: fn(&mut Self, &IdedExpr) -> Translated<Value>,
    ) -> Translated<Value> {
        let condition = self.value(condition)?;
        match condition.as_bool() {
            Some(known) => branch(self, if known { then } else { otherwise }),
            None => condition.choose(&branch(self, then)?, &branch(self, otherwise)?),
        }
    }

    fn value(&mut self, expr: &IdedExpr) -> Translated<Value> {
        self.within_limits(|walk| match &expr.expr {
            Expr::Literal(literal) => Ok(literal_value(literal)),
            Expr::Ident(name) => walk.variable(name),
            Expr::Select(select) => match dotted_name(expr).and_then(|name| walk.constants.get(&name)) {
                Some(number) => Ok(Constant::Int((*number).into()).into()),
                None => walk.value(&select.operand)?.select(&select.field, select.test),
            },
            Expr::List(list) => {
                list.elements.iter().map(|item| walk.value(item)).collect::<Result<_, _>>().map(Value::List)
            }
            Expr::Map(map) => {
                map.entries.iter().map(|entry| walk.entry(&entry.expr)).collect::<Result<_, _>>().map(Value::Map)
            }
            Expr::Call(call) => walk.call(call),
            Expr::Comprehension(expanded) => walk.comprehension(expanded),
            Expr::Struct(_) | Expr::Unspecified => Err(Untranslatable::Feature("a literal of a message")),
        })
    }

    fn variable(&self, name: &str) -> Translated<Value> {
        match self.variables.iter().rfind(|(own, _)| own == name) {
            Some((_, value)) => value.clone(),
            None if name == "now" => Ok(Scalar::of(Kind::Timestamp, sql!("now()"), &[]).into()),
            None => Err(Untranslatable::UnknownName(name.to_owned())),
        }
    }

    fn entry(&mut self, entry: &EntryExpr) -> Translated<(Constant, Value)> {
        if let EntryExpr::MapEntry(entry) = entry
            && let Value::Constant(key) = self.value(&entry.key)?
        {
            return Ok((key, self.value(&entry.value)?));
        }
        Err(Untranslatable::Feature("a map whose keys are not constant"))
    }

    fn level(&self) -> usize {
        FIRST_LEVEL + self.variables.len()
    }

    fn call(&mut self, call: &CallExpr) -> Translated<Value> {
        let name = call.func_name.as_str();
        match (name, &call.args[..]) {
            (operators::CONDITIONAL, [condition, then, otherwise]) => {
                return self.choose([condition, then, otherwise], Self::value);
            }
            (operators::LOGICAL_AND | operators::LOGICAL_OR, operands) => {
                return Value::connect(
                    name == operators::LOGICAL_OR,
                    operands.iter().map(|operand| self.value(operand)),
                );
            }
            _ => {}
        }
        let arguments = call.target.as_deref().into_iter().chain(&call.args);
        let arguments = arguments.map(|argument| self.value(argument)).collect::<Translated<Vec<_>>>()?;
        let sign = name.trim_matches('_');
        match (name, &arguments[..]) {
            (operators::LOGICAL_NOT, [only]) => only.not(),
            (operators::NEGATE, [only]) => only.negate(),
            (operators::EQUALS, [a, b]) => a.equals(b),
            (operators::NOT_EQUALS, [a, b]) => a.equals(b)?.not(),
            (operators::IN, [wanted, among]) => among.contains(wanted, self.level()),
            (operators::INDEX | "getField", [container, index]) => container.index(index),
            (_, [a, b]) if let Ok(comparison) = sign.parse() => a.compare(comparison, b),
            (_, [a, b]) if let Ok(operator) = sign.parse() => a.calculate(operator, b),
            ("dyn", [only]) => Ok(only.clone()),
            ("size", [only]) => only.size(),
            ("unique", [only]) => only.is_unique(self.level()),
            _ => functions::call(name, &arguments),
        }
    }

    /// The parser has written each macro out as a loop, whose step tells which it was.
    fn comprehension(&mut self, expanded: &ComprehensionExpr) -> Translated<Value> {
        let range = self.value(&expanded.iter_range)?;
        let name = &expanded.iter_var;
        fn appended(step: &IdedExpr) -> Option<&IdedExpr> {
            let (operators::ADD, [_, added]) = as_call(step)? else { return None };
            if let Expr::List(list) = &added.expr { list.elements.first() } else { None }
        }
        match as_call(&expanded.loop_step) {
            Some((operators::LOGICAL_AND, [_, condition])) => self.exists(&range, name, condition, false)?.not(),
            Some((operators::LOGICAL_OR, [_, condition])) => self.exists(&range, name, condition, true),
            Some((operators::CONDITIONAL, [condition, step, _])) => match appended(step) {
                Some(result) => {
                    let kept = self.filter(&range, name, condition)?;
                    self.map(&kept, name, result)
                }
                None => self.filter(&range, name, condition)?.size()?.equals(&Constant::Int(1).into()),
            },
            _ => self.map(&range, name, appended(&expanded.loop_step).ok_or(Untranslatable::Feature("this macro"))?),
        }
    }

    fn with_item(&mut self, name: &str, item: Translated<Value>, body: &IdedExpr) -> Translated<Value> {
        self.variables.push((name.to_owned(), item));
        let value = self.value(body);
        self.variables.pop();
        value
    }

    /// The items of a stored list or map, and the value of `body` for one of them.
    fn for_stored(&mut self, range: &Value, name: &str, body: &IdedExpr) -> Translated<(Items, Value)> {
        let items =
            if let Value::Stored(stored, if_null) = range { Items::of(stored, *if_null, self.level()) } else { None };
        let items = items.ok_or_else(|| no_operation("a macro", [range]))?;
        let value = self.with_item(name, items.item().read(&items.slot.absent), body)?;
        Ok((items, value))
    }

    /// Whether the condition is `wanted` for some item.
    fn exists(&mut self, range: &Value, name: &str, condition: &IdedExpr, wanted: bool) -> Translated<Value> {
        let is_wanted = |value: Value| if wanted { Ok(value) } else { value.not() };
        if let Value::List(items) = range {
            let each = items.iter().map(|item| is_wanted(self.with_item(name, Ok(item.clone()), condition)?));
            return Value::connect(true, each);
        }
        let (items, value) = self.for_stored(range, name, condition)?;
        items.exists(&is_wanted(value)?)
    }

    fn filter(&mut self, range: &Value, name: &str, condition: &IdedExpr) -> Translated<Value> {
        let Value::List(items) = range else {
            let (items, value) = self.for_stored(range, name, condition)?;
            return items.filter(&value);
        };
        let mut kept = Vec::new();
        for item in items {
            let is_kept = self.with_item(name, Ok(item.clone()), condition)?.as_bool();
            if is_kept.ok_or(Untranslatable::Feature("a filter on a literal list"))? {
                kept.push(item.clone());
            }
        }
        Ok(Value::List(kept))
    }

    fn map(&mut self, range: &Value, name: &str, result: &IdedExpr) -> Translated<Value> {
        if matches!(&result.expr, Expr::Ident(own) if own == name) && range.is_list() {
            return Ok(range.clone());
        }
        if let Value::List(items) = range {
            let each = items.iter().map(|item| self.with_item(name, Ok(item.clone()), result));
            return each.collect::<Result<_, _>>().map(Value::List);
        }
        let (items, value) = self.for_stored(range, name, result)?;
        items.map(&value)
    }
}

fn literal_value(literal: &LiteralValue) -> Value {
    Value::Constant(match literal {
        LiteralValue::Null => return Value::Null,
        LiteralValue::Boolean(value) => Constant::Bool(*value.inner()),
        LiteralValue::Int(number) => Constant::Int(*number.inner()),
        LiteralValue::UInt(number) => Constant::Uint(*number.inner()),
        LiteralValue::Double(number) => Constant::Double(*number.inner()),
        LiteralValue::String(text) => Constant::String(text.inner().to_owned()),
        LiteralValue::Bytes(bytes) => Constant::Bytes(bytes.inner().to_vec()),
    })
}
