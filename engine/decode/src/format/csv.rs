//! The rows of a CSV file. A cell has no type of its own, so it is read as its column's.
//!
//! The file source hands over each row as a JSON object of strings, with no member for an empty cell. A row that does
//! not match the header comes as an array: why, and then its cells.

use std::borrow::Cow;

use foldhash::HashMap;

use super::{Refusal, json};
use crate::rows::columns::Values;
use crate::rows::layout::{LayoutNode, ROOT};
use crate::rows::writer::TooLarge;
use crate::value::number::Exact;
use crate::value::scalar::WireScalar;
use crate::{Column, ColumnType, ValueEncoding, scan};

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

/// False for a file none of whose cells would be judged, such as one with no header.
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
        let cell = plain(&nodes[column].column, &cell);
        if cell.is_empty() {
            continue;
        }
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

/// A cell without what a spreadsheet adds to a value of its column: spaces around it, and the local form of a number.
pub(crate) fn plain<'a>(column: &Column, cell: &'a [u8]) -> Cow<'a, [u8]> {
    let trimmed = cell.trim_ascii();
    match column.kind {
        ColumnType::String | ColumnType::Bytes | ColumnType::Json => Cow::Borrowed(cell),
        _ if matches!(column.encoding, ValueEncoding::Formatted(_)) => Cow::Borrowed(cell),
        ColumnType::Int | ColumnType::Bigint | ColumnType::Double | ColumnType::Decimal { .. } => {
            local_number(trimmed).map_or(Cow::Borrowed(trimmed), Cow::Owned)
        }
        _ => Cow::Borrowed(trimmed),
    }
}

/// A number with a decimal comma or with groups of thousands, as JSON writes it. `1,234` can be read in both ways, so
/// it is not read.
fn local_number(cell: &[u8]) -> Option<Vec<u8>> {
    const GROUP_MARKS: [char; 7] = [',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}'];
    let is_plain = cell.iter().all(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b'-'));
    if is_plain && cell.iter().filter(|byte| **byte == b'.').count() < 2 {
        return None;
    }
    let text = str::from_utf8(cell).ok()?;
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let sign = &text[..text.len() - unsigned.len()];
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_grouped = |whole: &str, mark: char| {
        whole.split_once(mark).is_some_and(|(first, rest)| {
            let leads = is_digits(first) && first.len() <= 3 && !first.starts_with('0');
            leads && rest.split(mark).all(|group| is_digits(group) && group.len() == 3)
        })
    };
    let with_point = |point: char| {
        let (whole, fraction) = unsigned.split_once(point).map_or((unsigned, None), |(a, b)| (a, Some(b)));
        let is_whole = is_digits(whole) || GROUP_MARKS.into_iter().any(|mark| is_grouped(whole, mark));
        let fraction = fraction.map(|digits| format!(".{digits}")).unwrap_or_default();
        let number = format!("{sign}{}{fraction}", whole.replace(GROUP_MARKS, ""));
        (is_whole && Exact::parse(number.as_bytes()).is_some()).then_some(number)
    };
    match (with_point('.'), with_point(',')) {
        (Some(one), Some(other)) if one != other => None,
        (one, other) => one.or(other).map(String::into_bytes),
    }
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
