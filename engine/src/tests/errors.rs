//! The kind of an error, by which callers choose a status code or their own words.

use super::rig::{Rig, on_deep_stack, stream, view};
use crate::SqlErrorKind::*;

#[test]
fn each_mistake_has_its_kind() {
    on_deep_stack(|| {
        let mut rig = Rig::default();
        rig.streams.push(stream("t", "x double, s string"));
        rig.start();
        for (sql, kind) in [
            ("SELECT 1 +", Syntax),
            ("SELECT y FROM t", UnknownColumn),
            ("SELECT x FROM u", UnknownRelation),
            ("DELETE FROM t", ReadOnly),
            ("SELECT x INTO u FROM t", ReadOnly),
            ("SELECT 1 / 0", DivisionByZero),
            ("SELECT error_of(s) FROM t", NotBoolean),
            ("SELECT CAST('breaks' AS INT)", Invalid),
            ("SELECT repeat('x', 2000000000)", Limit),
        ] {
            assert_eq!(rig.query(sql).unwrap_err().kind, kind, "{sql}");
        }
        rig.views.push(view("v", "SELECT x FROM t WHERE breaks(x)"));
        assert_eq!(rig.start().remove(0).1.unwrap().kind, NotBoolean);
    });
}
