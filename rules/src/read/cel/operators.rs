//! Logic, comparisons and arithmetic.

use std::cmp::Ordering;

use super::error::Translated;
use super::scalar::{Constant, IfNull, Kind, Scalar};
use super::value::{Value, no_operation};
use crate::sql::{Sql, sql};

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
pub(super) enum Comparison {
    #[strum(serialize = "<")]
    Less,
    #[strum(serialize = "<=")]
    AtMost,
    #[strum(serialize = ">")]
    Greater,
    #[strum(serialize = ">=")]
    AtLeast,
    #[strum(serialize = "=")]
    Equal,
}

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
pub(super) enum Arithmetic {
    #[strum(serialize = "+")]
    Add,
    #[strum(serialize = "-")]
    Subtract,
    #[strum(serialize = "*")]
    Multiply,
    #[strum(serialize = "/")]
    Divide,
    #[strum(serialize = "%")]
    Remainder,
}

fn sign(name: impl Into<&'static str>) -> Sql {
    Sql::from_template(name.into().to_owned())
}

impl Value {
    pub fn not(&self) -> Translated<Self> {
        if let Some(known) = self.as_bool() {
            return Ok((!known).into());
        }
        let own = self.condition()?;
        Ok(Scalar::of(Kind::Bool, sql!("(NOT {})", own.sql), &[&own]).into())
    }

    /// `&&` of all, or `||` if `decisive` is true. An operand that is known to be decisive makes the others needless.
    pub(super) fn connect(decisive: bool, operands: impl IntoIterator<Item = Translated<Self>>) -> Translated<Self> {
        let mut open = Vec::new();
        for operand in operands {
            match operand.as_ref().ok().and_then(Self::as_bool) {
                Some(known) if known == decisive => return Ok(decisive.into()),
                Some(_) => {}
                None => open.push(operand.and_then(|operand| operand.condition())),
            }
        }
        let open = open.into_iter().collect::<Translated<Vec<_>>>()?;
        let joined = Sql::join(if decisive { " OR " } else { " AND " }, open.iter().map(|one| one.sql.clone()));
        let operands: Vec<_> = open.iter().collect();
        Ok(match open.len() {
            0 => (!decisive).into(),
            1 => Scalar::of(Kind::Bool, joined, &operands).into(),
            _ => Scalar::of(Kind::Bool, sql!("({})", joined), &operands).into(),
        })
    }

    /// `self ? then : otherwise`, for a condition that is not known.
    pub(super) fn choose(&self, then: &Self, otherwise: &Self) -> Translated<Self> {
        let condition = self.condition()?;
        match (then.as_bool(), otherwise.as_bool()) {
            (Some(true), Some(false)) => return Ok(Scalar::of(Kind::Bool, condition.sql.clone(), &[&condition]).into()),
            (Some(false), Some(true)) => return self.not(),
            _ if then.kind() != otherwise.kind() => return Err(no_operation("?:", [then, otherwise])),
            _ => {}
        }
        let then = then.scalar("?:")?;
        let otherwise = otherwise.scalar("?:")?;
        let sql = sql!("CASE {} WHEN TRUE THEN {} WHEN FALSE THEN {} END", condition.sql, then.sql, otherwise.sql);
        let mut chosen = Scalar::of(then.kind, sql, &[&condition, &then, &otherwise]);
        let can_fail = condition.if_null != IfNull::Never || [then.if_null, otherwise.if_null].contains(&IfNull::Error);
        if chosen.if_null == IfNull::Error && !can_fail {
            chosen.if_null = IfNull::Null;
        }
        Ok(chosen.into())
    }

    /// `self == other` for single values and `null`.
    pub(super) fn equals_single(&self, other: &Self) -> Translated<Self> {
        let (sql, if_null) = match (self, other) {
            (Self::Null, Self::Null) => return Ok(true.into()),
            (Self::Null, Self::Scalar(own)) | (Self::Scalar(own), Self::Null) => (&own.sql, own.if_null),
            (Self::Null, Self::Stored(own, if_null)) | (Self::Stored(own, if_null), Self::Null) => (&own.sql, *if_null),
            (Self::Null, _) | (_, Self::Null) => return Ok(false.into()),
            _ => return self.compare(Comparison::Equal, other),
        };
        Ok(match if_null {
            IfNull::Never => false.into(),
            IfNull::Null => Scalar::of(Kind::Bool, sql!("({} IS NULL)", sql), &[]).into(),
            IfNull::Error => Scalar::fallible(Kind::Bool, sql!("CASE WHEN {} IS NOT NULL THEN FALSE END", sql)).into(),
        })
    }

    pub(super) fn compare(&self, comparison: Comparison, other: &Self) -> Translated<Self> {
        let name = if comparison == Comparison::Equal { "==" } else { comparison.into() };
        let kinds = self.kind().zip(other.kind());
        if !kinds.is_some_and(|(a, b)| a == b || a.is_number() && b.is_number()) {
            return Err(no_operation(name, [self, other]));
        }
        if let (Self::Constant(a), Self::Constant(b)) = (self, other) {
            let holds = |order: Ordering| match comparison {
                Comparison::Less => order.is_lt(),
                Comparison::AtMost => order.is_le(),
                Comparison::Greater => order.is_gt(),
                Comparison::AtLeast => order.is_ge(),
                Comparison::Equal => order.is_eq(),
            };
            return Ok(a.order(b).is_some_and(holds).into());
        }
        let a = self.scalar(name)?;
        let b = other.scalar(name)?;
        let mut sql = sql!("({} {} {})", a.sql, sign(comparison), b.sql);
        // To SQL, NaN is equal to itself and has a place in the order.
        let may_be_nan = |value: &Self| match value {
            Self::Constant(Constant::Double(known)) => known.is_nan(),
            other => other.kind() == Some(Kind::Double),
        };
        let doubles = [(self, &a), (other, &b)].into_iter().filter(|(value, _)| may_be_nan(value));
        for (_, double) in doubles {
            sql = sql!("({} AND NOT isnan({}))", sql, double.sql);
        }
        let compared = Scalar::of(Kind::Bool, sql, &[&a, &b]);
        Ok(if comparison == Comparison::Equal { allow_null(compared, &a, &b) } else { compared }.into())
    }

    pub(super) fn negate(&self) -> Translated<Self> {
        match self.kind() {
            Some(kind @ (Kind::Int | Kind::Double | Kind::Duration)) => {
                Self::from(kind.zero()).calculate(Arithmetic::Subtract, self)
            }
            _ => Err(no_operation("-", [self])),
        }
    }

    pub(super) fn calculate(&self, operator: Arithmetic, other: &Self) -> Translated<Self> {
        use Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};
        let refusal = || no_operation(operator.into(), [self, other]);
        match (self, operator, other) {
            (Self::List(a), Add, Self::List(b)) => return Ok(Self::List([&a[..], b].concat())),
            (Self::Constant(Constant::String(a)), Add, Self::Constant(Constant::String(b))) => {
                return Ok(format!("{a}{b}").as_str().into());
            }
            _ => self.kind().and(other.kind()).ok_or_else(refusal)?,
        };
        let a = self.scalar(operator.into())?;
        let b = other.scalar(operator.into())?;
        let sign = sign(operator);
        let result = |kind, sql| Scalar::of(kind, sql, &[&a, &b]);
        let wide = |own: &Scalar| sql!("CAST({} AS DECIMAL(20, 0))", own.sql);
        let micros = |own: &Scalar| match own.kind {
            Kind::Duration => sql!("CAST({} * 1000000 AS BIGINT)", own.sql),
            _ => sql!("CAST({} AS BIGINT)", own.sql),
        };
        let scalar = match (a.kind, operator, b.kind) {
            (Kind::Int, Add | Subtract | Multiply, Kind::Int) => {
                Scalar::fallible(Kind::Int, sql!("TRY_CAST({} {} {} AS BIGINT)", wide(&a), sign, wide(&b)))
            }
            (Kind::Int, Divide | Remainder, Kind::Int) => Scalar::fallible(
                Kind::Int,
                sql!("(CAST({} AS BIGINT) {} nullif(CAST({} AS BIGINT), 0))", a.sql, sign, b.sql),
            ),
            (Kind::Uint, _, Kind::Uint) => {
                let exact = match operator {
                    Divide => sql!("({0} - {0} % nullif({1}, 0)) / nullif({1}, 0)", wide(&a), wide(&b)),
                    Remainder => sql!("{} % nullif({}, 0)", wide(&a), wide(&b)),
                    _ => sql!("{} {} {}", wide(&a), sign, wide(&b)),
                };
                Scalar::fallible(Kind::Uint, sql!("CAST(TRY_CAST({} AS BIGINT UNSIGNED) AS DECIMAL(20, 0))", exact))
            }
            (Kind::Double, Add | Subtract, Kind::Double) => {
                result(Kind::Double, sql!("({} {} {})", a.sql, sign, b.sql))
            }
            // Adding zero turns -0.0 into 0.0.
            (Kind::Double, Multiply, Kind::Double) => result(Kind::Double, sql!("({} * {} + 0)", a.sql, b.sql)),
            (Kind::Double, Divide, Kind::Double) => result(
                Kind::Double,
                sql!(
                    "CASE WHEN {1} = 0 THEN {0} * CAST('inf' AS DOUBLE) ELSE {0} / nullif({1}, 0) + 0 END",
                    a.sql,
                    b.sql
                ),
            ),
            (Kind::String, Add, Kind::String) | (Kind::Bytes, Add, Kind::Bytes) => {
                result(a.kind, sql!("({} || {})", a.sql, b.sql))
            }
            (Kind::Duration, Add | Subtract, Kind::Duration) => result(a.kind, sql!("({} {} {})", a.sql, sign, b.sql)),
            (Kind::Timestamp, Subtract, Kind::Timestamp) => {
                result(Kind::Duration, sql!("(({} - {}) * 0.000001)", micros(&a), micros(&b)))
            }
            (Kind::Timestamp, Add | Subtract, Kind::Duration) | (Kind::Duration, Add, Kind::Timestamp) => {
                result(Kind::Timestamp, sql!("CAST({} {} {} AS TIMESTAMP)", micros(&a), sign, micros(&b)))
            }
            _ => return Err(refusal()),
        };
        Ok(scalar.into())
    }
}

/// Makes a test of equality give an answer where an operand is `null`, which is equal only to itself.
pub(super) fn allow_null(equal: Scalar, a: &Scalar, b: &Scalar) -> Scalar {
    match (a.if_null, b.if_null) {
        (IfNull::Null, IfNull::Null) => {
            Scalar::of(Kind::Bool, sql!("coalesce({}, {} IS NULL AND {} IS NULL)", equal.sql, a.sql, b.sql), &[])
        }
        (IfNull::Null, IfNull::Never) | (IfNull::Never, IfNull::Null) => Scalar::of(Kind::Bool, equal.or_false(), &[]),
        (IfNull::Null, IfNull::Error) | (IfNull::Error, IfNull::Null) => {
            let fallible = if a.if_null == IfNull::Error { a } else { b };
            Scalar::fallible(Kind::Bool, sql!("CASE WHEN {} IS NOT NULL THEN {} END", fallible.sql, equal.or_false()))
        }
        _ => equal,
    }
}
