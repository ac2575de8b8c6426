//! From a parsed query to a plan: resolves names, and gives each expression its type.

mod call;
mod expr;
mod from;
mod predicate;
mod query;
mod scope;
mod select;

use std::rc::Rc;

use foldhash::HashMap;
use sqlparser::ast;

use crate::cast::is_free;
use crate::catalog::Catalog;
use crate::plan::{Computed, Expr, Slot, Subquery};
use crate::rows::Rows;
use crate::types::{Class, Type};
use crate::value::Value;

#[derive(Clone)]
struct Typed {
    expr: Expr,
    kind: Type,
}

impl Typed {
    fn new(expr: Expr, kind: Type) -> Self {
        Self { expr, kind }
    }

    fn literal(value: impl Into<Value>, kind: Type) -> Self {
        Self::new(Expr::Value(value.into()), kind)
    }
}

/// A query with the names and types of its columns.
#[derive(Clone)]
pub struct Bound {
    pub query: Rc<Subquery>,
    pub columns: Vec<(String, Type)>,
}

/// What a name of a `WITH` stands for.
#[derive(Clone)]
enum Named {
    Query(Bound),
    /// A recursive query, as its own recursive part sees it.
    Recursion(Slot, Vec<(String, Type)>),
}

pub struct Binder<'a> {
    catalog: &'a Catalog<'a>,
    /// The type of each parameter, as it was declared or as its place tells.
    pub parameters: Vec<Type>,
    pub slot_count: usize,
    /// The rows of the system tables that the statement names, by their ids.
    tables: HashMap<u32, Rc<Rows>>,
    /// The innermost is last, in these three.
    named: Vec<(String, Named)>,
    scopes: Vec<scope::Scope>,
    /// Nothing where a clause allows no aggregate, window or set.
    computed: Vec<Option<Computed>>,
    /// Each slot that has been read so far, from which a subquery learns what it depends on.
    reads: Vec<Slot>,
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog<'a>, parameters: Vec<Type>) -> Self {
        Self {
            catalog,
            parameters,
            slot_count: 0,
            tables: HashMap::default(),
            named: Vec::new(),
            scopes: Vec::new(),
            computed: Vec::new(),
            reads: Vec::new(),
        }
    }

    fn new_slot(&mut self) -> Slot {
        self.slot_count += 1;
        self.slot_count - 1
    }

    fn convert(&mut self, Typed { expr, kind: from }: Typed, to: Type) -> Expr {
        if let (Expr::Parameter(place), Type::UNKNOWN) = (&expr, from) {
            self.parameters[*place] = to;
        }
        if is_free(from, to) { expr } else { Expr::Cast { value: Box::new(expr), from, to }.once() }
    }

    /// Converts all of them to their common type.
    fn unify(&mut self, all: Vec<Typed>) -> (Vec<Expr>, Type) {
        let kind = known(all.iter().map(|typed| typed.kind).fold(Type::UNKNOWN, Type::common));
        (all.into_iter().map(|typed| self.convert(typed, kind)).collect(), kind)
    }

    /// Converts an array and a value, so that the value has the type of the items.
    fn unify_with_items(&mut self, array: Typed, value: Typed) -> (Typed, Expr) {
        let item = array.kind.item().unwrap_or(Type::UNKNOWN);
        let kind = known(value.kind.common(item));
        // Text that stands for an array is parsed, and any other value that is no array fails there.
        let array = match array.kind.class() {
            Class::Array if kind == Type::RECORD => array.expr,
            _ => self.convert(array, kind.array()),
        };
        (Typed::new(array, kind.array()), self.convert(value, kind))
    }
}

/// What nothing has given a type is text.
fn known(kind: Type) -> Type {
    if kind == Type::UNKNOWN { Type::TEXT } else { kind }
}

/// In lower case, unless it is quoted.
pub fn name(ident: &ast::Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

pub fn name_parts(dotted: &ast::ObjectName) -> Vec<String> {
    dotted.0.iter().filter_map(ast::ObjectNamePart::as_ident).map(name).collect()
}

/// Without its schema.
fn last_name(dotted: &ast::ObjectName) -> String {
    name_parts(dotted).pop().unwrap_or_default()
}

fn trim_function(side: Option<&ast::TrimWhereField>) -> &'static str {
    match side {
        Some(ast::TrimWhereField::Leading) => "ltrim",
        Some(ast::TrimWhereField::Trailing) => "rtrim",
        Some(ast::TrimWhereField::Both) | None => "btrim",
    }
}
