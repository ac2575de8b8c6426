//! The one walk over a tree of SQL. Each kind of visitor has all of `sqlparser`'s tree compiled for it, which is slow.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Ident, Value, ValueWithSpan, VisitMut, VisitorMut};

pub(crate) enum SqlPart<'a> {
    /// An expression, before the parts within it.
    Enter(&'a mut Expr),
    /// The end of the expression that was entered last.
    Leave,
    Value(&'a mut Value),
    Name(&'a mut Ident),
}

struct SqlVisitor<'a>(&'a mut dyn FnMut(SqlPart<'_>));

impl SqlVisitor<'_> {
    fn see(&mut self, part: SqlPart<'_>) -> ControlFlow<()> {
        (self.0)(part);
        ControlFlow::Continue(())
    }
}

impl VisitorMut for SqlVisitor<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.see(SqlPart::Enter(expr))
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        self.see(SqlPart::Leave)
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<()> {
        self.see(SqlPart::Value(&mut value.value))
    }

    fn pre_visit_ident(&mut self, name: &mut Ident) -> ControlFlow<()> {
        self.see(SqlPart::Name(name))
    }
}

pub(crate) fn visit(node: &mut impl VisitMut, see: &mut dyn FnMut(SqlPart<'_>)) {
    let _ = node.visit(&mut SqlVisitor(see));
}
