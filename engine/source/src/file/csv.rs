//! CSV as spreadsheets save it. A header names the columns, and an offset is the line on which a row starts.

use std::collections::HashSet;
use std::sync::Arc;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use stipule_decode::scan::quote;

use super::{FileError, Origin, Splitter, Window};

const DELIMITERS: [u8; 4] = *b"|\t;,";
const MAX_COLUMNS: usize = 1 << 16;
/// The header is among this many lines that are not empty.
const MAX_HEADER_LINE: usize = 20;

fn first_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty())
}

/// The delimiter that a line has most of outside quotes, if it has any.
fn delimiter(line: &[u8]) -> Option<u8> {
    let count = |delimiter: &u8| {
        line.split(|&byte| byte == b'"').step_by(2).flatten().filter(|byte| *byte == delimiter).count()
    };
    DELIMITERS.into_iter().max_by_key(count).filter(|delimiter| count(delimiter) > 0)
}

/// The line that names most of the fields, and the first of those that name as many. What stands above it is a title.
fn header<'a>(bytes: &'a [u8], fields: &HashSet<String>) -> Option<&'a [u8]> {
    let is_field = |cell: &&[u8]| {
        let heading = String::from_utf8_lossy(cell).trim().trim_matches('"').to_lowercase();
        fields.contains(&heading) || heading.split_once('.').is_some_and(|(outer, _)| fields.contains(outer))
    };
    let mut best = None;
    let mut most = 0;
    for line in first_lines(bytes).take(MAX_HEADER_LINE) {
        let separator = delimiter(line).unwrap_or(b',');
        let named = line.split(|byte| *byte == separator).filter(is_field).collect::<HashSet<_>>().len();
        if named > most {
            best = Some(line);
            most = named;
        }
    }
    best
}

/// By the name of the file, else by a header of several cells where none of the first lines looks like JSON.
pub(super) fn recognises(name: &str, bytes: &[u8], fields: &HashSet<String>) -> bool {
    let name = name.to_ascii_lowercase();
    let extension =
        name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit_once('.').map(|(_, extension)| extension);
    let looks_like_json = |line: &[u8]| matches!(line.trim_ascii_start(), [b'{' | b'[' | ..9, ..]);
    match extension {
        Some("csv" | "tsv") => !first_lines(bytes).next().is_some_and(|line| line.starts_with(b"{\"")),
        Some("json" | "jsonl" | "ndjson" | "log") => false,
        _ => {
            !first_lines(bytes).take(MAX_HEADER_LINE).any(looks_like_json)
                && header(bytes, fields).or(first_lines(bytes).next()).and_then(delimiter).is_some()
        }
    }
}

pub(super) fn splitter(window: &mut Window, fields: &HashSet<String>, last_chance: bool) -> Option<Box<dyn Splitter>> {
    // Excel may state the delimiter on a line of its own.
    let (stated, rest) = match &window.bytes[..] {
        [b's', b'e', b'p', b'=', stated, rest @ ..] if matches!(rest, [] | [b'\r' | b'\n', ..]) => {
            (Some(*stated), rest)
        }
        all => (None, all),
    };
    let found = header(rest, fields);
    let may_follow = !fields.is_empty() && found.is_none() && first_lines(rest).nth(MAX_HEADER_LINE).is_none();
    let line = found.or(first_lines(rest).next());
    if !last_chance && (may_follow || line.is_none()) {
        return None;
    }
    let line = line.unwrap_or(rest);
    let separator = stated.or(delimiter(line)).unwrap_or(b',');
    let mut rows = CsvRows::new(separator);
    let mut later_headings = line.split(|byte| *byte == separator).skip(1).peekable();
    rows.is_spaced = later_headings.peek().is_some() && later_headings.all(|cell| cell.starts_with(b" "));
    let start = line.as_ptr().addr() - window.bytes.as_ptr().addr();
    rows.count_lines(&window.bytes[..start]);
    window.start = start;
    window.scanned = start;
    window.origin = Origin::Cells(Arc::default());
    Some(Box::new(rows))
}

struct CsvRows {
    reader: Reader,
    delimiter: u8,
    /// The header has a space after each delimiter, so spaces there belong to no cell.
    is_spaced: bool,
    after_delimiter: bool,
    /// Each heading as a JSON key with its colon.
    headings: Option<Arc<[Vec<u8>]>>,
    /// The cells of the row so far, end to end, and where each ends.
    cells: Vec<u8>,
    ends: Vec<usize>,
    filled: (usize, usize),
    /// The bytes of the open row so far.
    length: u64,
    /// The lines that have ended, and how many had where the open row started.
    lines: i64,
    first_line: i64,
    after_return: bool,
}

impl CsvRows {
    fn new(delimiter: u8) -> Self {
        Self {
            reader: ReaderBuilder::new().delimiter(delimiter).build(),
            delimiter,
            is_spaced: false,
            after_delimiter: false,
            headings: None,
            cells: vec![0; 4_096],
            ends: vec![0; MAX_COLUMNS + 1],
            filled: (0, 0),
            length: 0,
            lines: 0,
            first_line: 0,
            after_return: false,
        }
    }

    fn count_lines(&mut self, bytes: &[u8]) {
        for at in memchr::memchr2_iter(b'\r', b'\n', bytes) {
            let follows_return = at.checked_sub(1).map_or(self.after_return, |before| bytes[before] == b'\r');
            self.lines += i64::from(bytes[at] == b'\r' || !follows_return);
        }
        self.after_return = bytes.last().map_or(self.after_return, |&byte| byte == b'\r');
    }

    /// Reads on in `bytes`, which are not empty, and says how many it took and whether they ended a row.
    fn feed(&mut self, bytes: &[u8], limit: usize) -> (usize, bool) {
        if self.length == 0 && matches!(bytes[0], b'\r' | b'\n') {
            self.count_lines(&bytes[..1]);
            return (1, false);
        }
        if self.length == 0 {
            self.first_line = self.lines + 1;
        }
        if self.after_delimiter && bytes[0] == b' ' {
            return (1, false);
        }
        let cell_end = self.is_spaced.then(|| memchr::memchr2(self.delimiter, b'\n', bytes)).flatten();
        let bytes = cell_end.map_or(bytes, |end| &bytes[..=end]);
        let cells = &mut self.cells[self.filled.0..];
        let ends = &mut self.ends[self.filled.1..];
        let (result, taken, written, ended) = self.reader.read_record(bytes, cells, ends);
        self.filled = (self.filled.0 + written, self.filled.1 + ended);
        self.after_delimiter = self.is_spaced && ended > 0 && result != ReadRecordResult::Record;
        self.length += taken as u64;
        self.count_lines(&bytes[..taken]);
        match result {
            ReadRecordResult::OutputFull if self.cells.len() <= limit => self.cells.resize(2 * self.cells.len(), 0),
            // The row is past a limit, so its cells are not needed.
            ReadRecordResult::OutputFull => self.filled.0 = 0,
            ReadRecordResult::OutputEndsFull => self.filled.1 = MAX_COLUMNS,
            _ => {}
        }
        (taken, result == ReadRecordResult::Record)
    }

    fn close_row(&mut self, window: &mut Window) -> Result<(), FileError> {
        let length = std::mem::take(&mut self.length);
        let (_, count) = std::mem::take(&mut self.filled);
        let is_too_large = length > window.message_bytes as u64 + 1;
        let cells = (0..count.min(MAX_COLUMNS))
            .map(|cell| &self.cells[cell.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[cell]]);
        let Some(headings) = &self.headings else {
            if is_too_large || count > MAX_COLUMNS {
                return Err(FileError::HeaderTooLarge(MAX_COLUMNS));
            }
            window.origin = Origin::Cells(self.headings.insert(headings(cells)?.into()).clone());
            return Ok(());
        };
        if is_too_large {
            window.dropped = length - 1;
            window.found(0..0, self.first_line);
        } else if cells.clone().any(|cell| !cell.trim_ascii().is_empty()) {
            window.rewrite(self.first_line, |out| write_row(headings, cells, count, out));
        }
        Ok(())
    }
}

fn headings<'a>(cells: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Vec<u8>>, FileError> {
    let mut seen = HashSet::new();
    let heading = |(cell, number): (&'a [u8], usize)| {
        let name = str::from_utf8(cell).map_err(|_| FileError::HeaderNotUtf8)?.trim();
        let name = if name.is_empty() { format!("(column {number})") } else { name.to_owned() };
        let mut key = Vec::new();
        quote(name.as_bytes(), &mut key);
        key.push(b':');
        if seen.insert(name) { Ok(key) } else { Err(FileError::RepeatedHeading(number)) }
    };
    cells.zip(1..).map(heading).collect()
}

/// An object of the cells that are not empty, or an array of why the row is faulty and then its cells.
fn write_row<'a>(headings: &[Vec<u8>], cells: impl Iterator<Item = &'a [u8]> + Clone, count: usize, out: &mut Vec<u8>) {
    let fault = if count != headings.len() {
        format!("the row has {count} cells, but the first row has {}", headings.len())
    } else if !cells.clone().all(|cell| cell.is_ascii() || str::from_utf8(cell).is_ok()) {
        "the row is not UTF-8; save the file as CSV UTF-8".to_owned()
    } else {
        for (index, (heading, cell)) in headings.iter().zip(cells).filter(|(_, cell)| !cell.is_empty()).enumerate() {
            out.push(if index == 0 { b'{' } else { b',' });
            out.extend_from_slice(heading);
            quote(cell, out);
        }
        return out.push(b'}');
    };
    out.push(b'[');
    quote(fault.as_bytes(), out);
    for cell in cells {
        out.push(b',');
        quote(String::from_utf8_lossy(cell).as_bytes(), out);
    }
    out.push(b']');
}

impl Splitter for CsvRows {
    fn split(&mut self, window: &mut Window) -> Result<(), FileError> {
        while window.scanned < window.bytes.len() && !window.is_full() {
            let (taken, is_whole) = self.feed(&window.bytes[window.scanned..], window.message_bytes);
            window.scanned += taken;
            window.start = window.scanned;
            if is_whole {
                self.close_row(window)?;
            }
        }
        window.has_more = window.scanned < window.bytes.len();
        while window.ended && !window.has_more && self.length > 0 {
            match self.feed(b"\n", window.message_bytes) {
                (_, true) => self.close_row(window)?,
                (0, false) => {}
                _ => return Err(FileError::UnclosedQuote(self.first_line)),
            }
        }
        Ok(())
    }
}
