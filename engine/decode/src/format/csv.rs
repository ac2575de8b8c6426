//! The rows of a CSV file. A cell has no type of its own, so it is read as its column's.
//!
//! The file source hands over each row as a JSON object of strings, with no member for an empty cell. A row that does
//! not match the header comes as an array: why, and then its cells.

use foldhash::HashMap;

use super::{Refusal, json};
use crate::rows::columns::Values;
use crate::rows::layout::{LayoutNode, ROOT};
use crate::rows::writer::TooLarge;
use crate::value::number::Exact;
use crate::value::scalar::WireScalar;
use crate::{ColumnType, ValueEncoding, scan};

/// Where the cells under each heading go: the nodes from the top down to the column, or none.
#[derive(Default)]
pub(crate) struct Headings(HashMap<Box<[u8]>, Vec<usize>>);

/// `shipping.country` leads into a struct. Letter case counts only where it tells two columns apart.
fn route(nodes: &[LayoutNode], parent: usize, heading: &[u8]) -> Option<Vec<usize>> {
    let child = |name: &[u8]| {
        let mut alike = nodes[parent]
            .children
            .iter()
            .filter(|&&child| nodes[child].column.name.as_bytes().eq_ignore_ascii_case(name));
        nodes[parent].child(name).or_else(|| alike.next().copied().filter(|_| alike.next().is_none()))
    };
    child(heading).map(|column| vec![column]).or_else(|| {
        (0..heading.len()).filter(|&at| heading[at] == b'.').find_map(|dot| {
            let outer =
                child(&heading[..dot]).filter(|&outer| matches!(nodes[outer].column.kind, ColumnType::Struct(..)))?;
            Some([vec![outer], route(nodes, outer, &heading[dot + 1..])?].concat())
        })
    })
}

/// False for a file none of whose cells would be judged, such as one with a title above its header.
pub(crate) fn has_declared_heading(nodes: &[LayoutNode], headings: &[Vec<u8>]) -> bool {
    let is_declared = |key: &Vec<u8>| route(nodes, ROOT, &scan::text(&key[..key.len() - 1])).is_some();
    nodes[ROOT].children.is_empty() || headings.iter().any(is_declared)
}

/// Reads a row as the next one, or says why it has none.
pub(crate) fn read(reader: &mut json::Reader, headings: &mut Headings, payload: &[u8]) -> Result<(), Refusal> {
    let nodes = reader.rows.nodes;
    let row = reader.rows.next_row();
    let mut cells = scan::parts(payload, 0).map(|(heading, cell)| (heading, scan::text(&payload[cell])));
    if payload.starts_with(b"[") {
        let why = cells.next().map(|(_, why)| why).unwrap_or_default();
        return Err(Refusal::Bad(String::from_utf8_lossy(&why).into_owned()));
    }
    let mut structs = Vec::new();
    for (heading, cell) in cells {
        if !headings.0.contains_key(heading) {
            headings.0.insert(heading.into(), route(nodes, ROOT, &scan::text(heading)).unwrap_or_default());
        }
        let Some((&column, outer)) = headings.0[heading].split_last() else {
            reader.rows.findings.undeclared(ROOT, &scan::text(heading), "string");
            continue;
        };
        if !outer.iter().chain([&column]).all(|&node| reader.rows.builders[node].reach(row)) {
            return Err(Refusal::Bad(format!("the row has more than one cell for {}", nodes[column].path)));
        }
        structs.extend(outer);
        read_cell(reader, column, row, &cell)
            .map_err(|TooLarge| Refusal::Bad("the row expands past the limit on the size of a message".into()))?;
    }
    structs.sort_unstable();
    structs.dedup();
    for node in structs.into_iter().chain([ROOT]) {
        reader.rows.close_struct(node, row);
    }
    Ok(())
}

/// Reads UTF-8 as a value of a column that has reached the row.
pub(crate) fn read_cell(reader: &mut json::Reader, node: usize, row: usize, cell: &[u8]) -> Result<(), TooLarge> {
    let column = &reader.rows.nodes[node];
    let is_text = matches!(column.column.encoding, ValueEncoding::String | ValueEncoding::Formatted(_));
    let value = match reader.rows.builders[node].values {
        Values::String(_) | Values::Bytes(_) => WireScalar::Text(cell),
        Values::Struct | Values::List(_) | Values::Map(..) | Values::Json(_) => {
            match scan::document(cell, reader.levels.saturating_sub(column.depth)) {
                Ok(value) => return reader.checked(value, node, row),
                Err(_) => WireScalar::Text(cell),
            }
        }
        Values::Boolean(_) if cell.eq_ignore_ascii_case(b"true") => WireScalar::Boolean(true),
        Values::Boolean(_) if cell.eq_ignore_ascii_case(b"false") => WireScalar::Boolean(false),
        _ if !is_text && Exact::parse(cell).is_some() => WireScalar::Number(cell),
        _ => WireScalar::Text(cell),
    };
    reader.rows.put(node, row, value);
    Ok(())
}
