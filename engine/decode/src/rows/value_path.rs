//! Where in the message being read a value lies, such as `lines[1].sku`.

use std::fmt::{self, Display};

use super::columns::{Builder, Values};
use super::layout::{LayoutNode, ROOT};
use crate::MASK;
use crate::excerpt::cut;

/// How much of a map's key is named.
const KEY_BYTES: usize = 200;

/// A row of a column, while the arrays and maps around it are still open.
#[derive(Clone, Copy)]
pub(crate) struct ValuePath<'a> {
    pub nodes: &'a [LayoutNode],
    pub builders: &'a [Builder],
    pub node: usize,
    pub row: usize,
}

impl Display for ValuePath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = &self.nodes[self.node];
        if node.parent == ROOT {
            return f.write_str(&node.path);
        }
        let around = &self.builders[node.parent];
        let container = Self { node: node.parent, row: around.len, ..*self };
        match &around.values {
            Values::List(_) => write!(f, "{container}[{}]", self.row.saturating_sub(around.items())),
            Values::Map(_, keys) if !self.nodes[node.parent].masked && self.row + 1 < keys.ends.len() => {
                let mut key = String::new();
                cut(keys.get(self.row), KEY_BYTES, &mut key);
                write!(f, "{container}[{key}]")
            }
            Values::Map(..) => write!(f, "{container}[{MASK}]"),
            _ => write!(f, "{}.{}", Self { row: self.row, ..container }, node.column.name),
        }
    }
}
