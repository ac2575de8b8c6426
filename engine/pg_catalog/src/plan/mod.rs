//! A query whose names have been resolved.
//!
//! Each source of rows in a statement has a *slot*, which holds its current row while the statement runs. A column is
//! a slot and a place, so a subquery reads the row of an outer query just as it reads its own.

mod joins;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use crate::error::Error;
use crate::functions::{Aggregate, Function, SetFunction};
use crate::rows::Rows;
use crate::types::Type;
use crate::value::Value;
pub use joins::order_joins;

pub type Slot = usize;
pub type Slots = BTreeSet<Slot>;

#[derive(Clone)]
pub enum Expr {
    Value(Value),
    Parameter(usize),
    Column(Slot, usize),
    Call(&'static Function, Vec<Expr>),
    Cast {
        value: Box<Expr>,
        from: Type,
        to: Type,
    },
    /// It reads no row, so it is evaluated once.
    Constant(Rc<(Expr, OnceCell<Value>)>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    /// Each condition with its result.
    Case(Vec<[Expr; 2]>),
    Coalesce(Vec<Expr>),
    Array(Vec<Expr>),
    /// An array or a record, and a place in it from 1.
    Item(Box<[Expr; 2]>),
    /// An array, and the first and last places to keep.
    Slice(Box<[Expr; 3]>),
    /// Compares a value with the items of an array.
    Quantified(Quantifier, &'static Function, Box<[Expr; 2]>),
    In(Box<Expr>, Rc<Subquery>),
    Exists(Rc<Subquery>),
    Scalar(Rc<Subquery>),
    /// `ARRAY(SELECT ...)`.
    Collected(Rc<Subquery>),
    /// It fails when a row needs it. The arguments say which rows those are.
    Failing(Error, Vec<Expr>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quantifier {
    Any,
    All,
}

impl Expr {
    /// The slots that it reads.
    pub fn slots(&self) -> Slots {
        let of_all = |parts: &[Self]| parts.iter().flat_map(Self::slots).collect();
        match self {
            Self::Value(_) | Self::Parameter(_) | Self::Constant(_) => Slots::new(),
            Self::Column(slot, _) => Slots::from([*slot]),
            Self::Cast { value, .. } => value.slots(),
            Self::Call(_, parts)
            | Self::And(parts)
            | Self::Or(parts)
            | Self::Coalesce(parts)
            | Self::Array(parts)
            | Self::Failing(_, parts) => of_all(parts),
            Self::Case(branches) => of_all(branches.as_flattened()),
            Self::Item(parts) | Self::Quantified(_, _, parts) => of_all(&parts[..]),
            Self::Slice(parts) => of_all(&parts[..]),
            Self::In(value, query) => &value.slots() | &query.outer,
            Self::Exists(query) | Self::Scalar(query) | Self::Collected(query) => query.outer.clone(),
        }
    }

    /// Evaluates it only once, if it reads no row.
    pub fn once(self) -> Self {
        if self.slots().is_empty() { Self::Constant(Rc::new((self, OnceCell::new()))) } else { self }
    }
}

pub struct Subquery {
    pub query: Query,
    pub width: usize,
    /// The slots of outer queries that it reads.
    pub outer: Slots,
    /// Its rows, once it has run, if it reads no outer query.
    pub rows: OnceCell<Rc<Rows>>,
}

pub enum Query {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    Combined {
        operator: SetOperator,
        keeps_duplicates: bool,
        sides: [Rc<Subquery>; 2],
    },
    /// `rest` runs on the rows that were last added, which are in `slot`, until it adds none.
    Recursive {
        slot: Slot,
        keeps_duplicates: bool,
        first: Rc<Subquery>,
        rest: Rc<Subquery>,
    },
}

#[derive(Clone, Copy)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

/// The parts are in the order in which they apply.
pub struct Select {
    pub from: Vec<Step>,
    pub group_by: Option<Vec<Expr>>,
    pub computed: Computed,
    pub having: Option<Expr>,
    pub outputs: Vec<Expr>,
    pub order: Vec<SortKey>,
    /// Only the first row with each value of these is kept.
    pub distinct: Option<Vec<Expr>>,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
}

/// The calls in a `SELECT` that do not give one value for one row. The results of each kind are a row in its slot.
#[derive(Default)]
pub struct Computed {
    pub aggregate_slot: Slot,
    pub aggregates: Vec<AggregateCall>,
    pub window_slot: Slot,
    pub windows: Vec<Window>,
    pub set_slot: Slot,
    pub sets: Vec<SetCall>,
}

pub struct SortKey {
    pub value: Expr,
    pub is_descending: bool,
    pub nulls_first: bool,
}

pub struct AggregateCall {
    pub function: Aggregate,
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    pub filter: Option<Expr>,
    pub order: Vec<SortKey>,
}

pub struct Window {
    pub function: WindowFunction,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
}

pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    Aggregate(AggregateCall),
}

pub enum SetCall {
    Set(&'static SetFunction, Vec<Expr>),
    /// An ordinary function in `FROM`, which gives one row.
    Single(Expr),
}

impl SetCall {
    pub fn width(&self) -> usize {
        match self {
            Self::Set(function, _) => function.width(),
            Self::Single(_) => 1,
        }
    }
}

/// One loop of a join, inside those before it.
pub struct Step {
    pub input: Input,
    /// Each is a column of the input and a value that it must equal, by which its rows can be looked up.
    pub lookups: Vec<(usize, Expr)>,
    pub conditions: Vec<Expr>,
}

pub enum Input {
    Source(Slot, Source),
    /// The inner side of an outer join, with its `ON`. Where it has no row, it gives one of NULLs.
    Optional(Vec<Step>),
    /// Both sides of a full join, and its `ON`.
    Full([Vec<Step>; 2], Expr),
}

pub enum Source {
    Table(Rc<Rows>),
    Query(Rc<Subquery>),
    /// The rows that a recursive query added last.
    Recursion(Slot),
    /// The rows of these calls side by side, and then their number from 1.
    Calls(Vec<SetCall>),
}

impl Input {
    /// The slots that it fills.
    pub fn slots(&self) -> Slots {
        match self {
            Self::Source(slot, _) => Slots::from([*slot]),
            Self::Optional(steps) => filled_by(steps),
            Self::Full([left, right], _) => &filled_by(left) | &filled_by(right),
        }
    }
}

pub fn filled_by(steps: &[Step]) -> Slots {
    steps.iter().flat_map(|step| step.input.slots()).collect()
}
