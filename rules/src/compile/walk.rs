//! The one walk over a tree of SQL. Each kind of visitor has all of `sqlparser`'s tree compiled for it, which is slow.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Ident, Value, ValueWithSpan, VisitMut, VisitorMut};

pub(super) enum Part<'a> {
    /// An expression, before the parts within it.
    Enter(&'a mut Expr),
    /// The end of the expression that was entered last.
    Leave,
    Value(&'a mut Value),
    Name(&'a mut Ident),
}

struct Walk<'a>(&'a mut dyn FnMut(Part<'_>));

impl Walk<'_> {
    fn see(&mut self, part: Part<'_>) -> ControlFlow<()> {
        (self.0)(part);
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Walk<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.see(Part::Enter(expr))
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        self.see(Part::Leave)
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<()> {
        self.see(Part::Value(&mut value.value))
    }

    fn pre_visit_ident(&mut self, name: &mut Ident) -> ControlFlow<()> {
        self.see(Part::Name(name))
    }
}

pub(super) fn walk(node: &mut impl VisitMut, see: &mut dyn FnMut(Part<'_>)) {
    let _ = node.visit(&mut Walk(see));
}
