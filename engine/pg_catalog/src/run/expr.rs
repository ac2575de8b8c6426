//! The value of an expression for the current rows.

use super::Runner;
use crate::cast::cast;
use crate::error::{Error, Result};
use crate::plan::{Expr, Quantifier, SetCall, Subquery};
use crate::value::Value;

impl Runner<'_> {
    pub(super) fn value(&mut self, expr: &Expr) -> Result<Value> {
        Ok(match expr {
            Expr::Value(value) => value.clone(),
            Expr::Parameter(place) => self.parameters.get(*place).cloned().into(),
            Expr::Column(slot, column) => {
                self.cursors[*slot].as_ref().map(|(rows, row)| rows.get(*row, *column).clone()).into()
            }
            Expr::Call(function, arguments) => function.call(self.catalog, &self.values(arguments)?)?,
            Expr::Cast { value, from, to } => cast(self.catalog, &self.value(value)?, *from, *to)?,
            Expr::Constant(constant) => match constant.1.get() {
                Some(known) => known.clone(),
                None => {
                    let value = self.value(&constant.0)?;
                    constant.1.get_or_init(|| value).clone()
                }
            },
            Expr::And(parts) => decide(false, parts.iter().map(|part| self.value(part)))?,
            Expr::Or(parts) => decide(true, parts.iter().map(|part| self.value(part)))?,
            Expr::Case(branches) => self.case(branches)?,
            Expr::Coalesce(parts) => {
                let mut values = parts.iter().map(|part| self.value(part));
                values.find(|value| !matches!(value, Ok(Value::Null))).transpose()?.into()
            }
            Expr::Array(items) => Value::Array(self.values(items)?.into()),
            Expr::Item(parts) => item(&self.values(&parts[..])?).into(),
            Expr::Slice(parts) => slice(&self.values(&parts[..])?).into(),
            Expr::Quantified(quantifier, operator, sides) => {
                let left = self.value(&sides[0])?;
                let Value::Array(items) = self.value(&sides[1])? else { return Ok(Value::Null) };
                let tests = items.iter().map(|item| operator.call(self.catalog, &[left.clone(), item.clone()]));
                decide(*quantifier == Quantifier::Any, tests)?
            }
            Expr::In(value, query) => self.is_among(value, query)?.into(),
            Expr::Exists(query) => (!self.rows(query)?.is_empty()).into(),
            Expr::Scalar(query) => {
                let rows = self.rows(query)?;
                if rows.len() > 1 {
                    return Err(Error::invalid("a subquery that is used as a value gave more than one row"));
                }
                (rows.len() == 1).then(|| rows.get(0, 0).clone()).into()
            }
            Expr::Collected(query) => self.rows(query)?.to_vec().into_iter().map(record).collect(),
            Expr::Failing(error, _) => return Err(error.clone()),
        })
    }

    pub(super) fn values<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Value>> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    /// Whether all of the conditions are true.
    pub(super) fn holds<'e>(&mut self, conditions: impl IntoIterator<Item = &'e Expr>) -> Result<bool> {
        for condition in conditions {
            if self.value(condition)?.truth()? != Some(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The rows of the calls side by side, each call's as one list. A call that has run out gives NULLs.
    pub(super) fn zip_calls(&mut self, calls: &[SetCall]) -> Result<Vec<Vec<Vec<Value>>>> {
        let mut sets = Vec::new();
        for call in calls {
            sets.push(match call {
                SetCall::Set(function, arguments) => function.call(self.catalog, &self.values(arguments)?)?,
                SetCall::Single(value) => vec![vec![self.value(value)?]],
            });
        }
        let longest = sets.iter().map(Vec::len).max().unwrap_or(0);
        let mut rows = vec![Vec::new(); longest];
        for (call, mut set) in calls.iter().zip(sets) {
            set.resize(longest, vec![Value::Null; call.width()]);
            for (row, values) in rows.iter_mut().zip(set) {
                row.push(values);
            }
        }
        Ok(rows)
    }

    fn case(&mut self, branches: &[[Expr; 2]]) -> Result<Value> {
        for [condition, result] in branches {
            if self.holds([condition])? {
                return self.value(result);
            }
        }
        Ok(Value::Null)
    }

    fn is_among(&mut self, value: &Expr, query: &Subquery) -> Result<Option<bool>> {
        let rows = self.rows(query)?;
        if rows.is_empty() {
            return Ok(Some(false));
        }
        let value = self.value(value)?;
        let has = |value: &Value| !rows.find(0, value).is_empty();
        Ok(match value {
            Value::Null => None,
            _ if has(&value) => Some(true),
            _ => (!has(&Value::Null)).then_some(false),
        })
    }
}

/// One value as it is, and several as a record.
pub(super) fn record(values: Vec<Value>) -> Value {
    <[Value; 1]>::try_from(values).map_or_else(|fields| Value::Array(fields.into()), |[only]| only)
}

/// `OR` if true decides, and `AND` if false does.
fn decide(deciding: bool, conditions: impl Iterator<Item = Result<Value>>) -> Result<Value> {
    let mut outcome = Some(!deciding);
    for condition in conditions {
        match condition?.truth()? {
            Some(truth) if truth == deciding => return Ok(deciding.into()),
            Some(_) => {}
            None => outcome = None,
        }
    }
    Ok(outcome.into())
}

fn item(parts: &[Value]) -> Option<Value> {
    let place = usize::try_from(parts[1].as_integer()?).ok()?.checked_sub(1)?;
    parts[0].as_array()?.get(place).cloned()
}

fn slice(parts: &[Value]) -> Option<Value> {
    let kept = parts[1].as_integer()?..=parts[2].as_integer()?;
    let items = (1..).zip(parts[0].as_array()?).filter(|(place, _)| kept.contains(place));
    Some(items.map(|(_, item)| item.clone()).collect())
}
