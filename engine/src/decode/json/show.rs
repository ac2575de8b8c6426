//! A message as people may see it.

use super::scan;
use crate::ColumnType;
use crate::decode::layout::{Node, ROOT};
use crate::decode::{MASK, cut};

/// Compact JSON of at most about `limit` bytes, in which no sensitive value is left. Where a stream has sensitive
/// columns, whatever cannot be told to be harmless is masked too.
pub(in crate::decode) fn show(nodes: &[Node], payload: &[u8], levels: usize, limit: usize) -> String {
    let mut shown = String::new();
    let mut masker = Masker { nodes, out: Vec::new(), limit };
    match (scan::document(payload, levels), nodes[ROOT].masked) {
        (Ok(value @ [b'{', ..]), true) => masker.value(value, Some(ROOT)),
        (_, true) => return MASK.to_owned(),
        (Ok(value), false) => scan::compact(value, &mut masker.out, limit),
        (Err(_), false) => masker.out.extend(payload.iter().take(limit + 1)),
    }
    cut(&masker.out, limit, &mut shown);
    shown
}

struct Masker<'a> {
    nodes: &'a [Node],
    out: Vec<u8>,
    limit: usize,
}

impl Masker<'_> {
    /// `node` is `None` for an undeclared field.
    fn value(&mut self, value: &[u8], node: Option<usize>) {
        let open = node.map(|node| &self.nodes[node]).filter(|node| !node.column.sensitive);
        match (open.map(|node| (node, &node.column.kind)), value[0]) {
            (_, b'n') => self.out.extend_from_slice(value),
            (Some((node, ColumnType::Struct(..))), b'{') => self.parts(value, |key| node.child(&scan::text(key))),
            (Some((node, ColumnType::Map(_))), b'{') | (Some((node, ColumnType::List(_))), b'[') => {
                self.parts(value, |_| Some(node.children[0]));
            }
            (Some((node, _)), _) if !node.masked => scan::compact(value, &mut self.out, self.limit),
            _ => scan::quote(MASK.as_bytes(), &mut self.out),
        }
    }

    fn parts(&mut self, value: &[u8], node_of: impl Fn(&[u8]) -> Option<usize>) {
        self.out.push(value[0]);
        for (index, (key, part)) in scan::parts(value, 0).enumerate() {
            if self.out.len() > self.limit {
                return;
            }
            if index > 0 {
                self.out.push(b',');
            }
            if !key.is_empty() {
                self.out.extend_from_slice(key);
                self.out.push(b':');
            }
            self.value(&value[part], node_of(key));
        }
        self.out.push(value[value.len() - 1]);
    }
}
