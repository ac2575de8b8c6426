//! Where the messages of a JSON file begin and end. Whether they are well formed is for the decoder to say.

use serde::de::IgnoredAny;

use super::{FileError, Splitter, Window};

/// Tells the layout of a file from its start, or waits for more of it unless this is the `last_chance`.
pub(super) fn splitter(window: &mut Window, last_chance: bool) -> Option<Box<dyn Splitter>> {
    let text = window.bytes.trim_ascii_start();
    let mut lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let second = lines.next();
    let records = match (first.first(), second) {
        (None, _) | (Some(b'['), None) if !last_chance => return None,
        // JSON Lines may start with a bad line such as `[1, 2]`, which nothing continues.
        (Some(b'['), Some(second)) => {
            matches!(first.last(), Some(b'[' | b'{' | b',' | b':')) || matches!(second[0], b',' | b']' | b'}')
        }
        (Some(b'['), None) => first.contains(&b'{') || first[1..].trim_ascii() == b"]",
        (Some(b'{'), _) => {
            let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
            match values.next()? {
                Ok(_) => text[..values.byte_offset()].contains(&b'\n'),
                Err(error) if error.is_eof() && !last_chance => return None,
                Err(error) if error.is_eof() && !window.ended => second.is_some(),
                Err(_) => first == b"{" && second.is_some_and(|second| second[0] == b'"'),
            }
        }
        _ => false,
    };
    let position = if first.starts_with(b"[") { Position::BeforeArray } else { Position::Series };
    Some(if records { Box::new(Records { position, ..Records::default() }) } else { Box::new(Lines::default()) })
}

#[derive(Default)]
struct Lines {
    number: i64,
}

impl Splitter for Lines {
    fn split(&mut self, window: &mut Window) -> Result<(), FileError> {
        let bytes = std::mem::take(&mut window.bytes);
        let from = window.scanned;
        let ends = memchr::memchr_iter(b'\n', &bytes[from..]).map(|end| from + end);
        window.has_more = false;
        for end in ends.chain(window.ended.then_some(bytes.len())) {
            if window.is_full() {
                window.has_more = true;
                break;
            }
            self.number += 1;
            let line = &bytes[window.start..end];
            if window.dropped > 0 || !line.trim_ascii_start().is_empty() {
                window.found(window.start..end - usize::from(line.ends_with(b"\r")), self.number);
            }
            window.start = bytes.len().min(end + 1);
        }
        window.scanned = if window.has_more { window.start } else { bytes.len() };
        window.bytes = bytes;
        Ok(())
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    /// The file is a series of values.
    #[default]
    Series,
    BeforeArray,
    InArray,
    AfterArray,
}

/// Splits values that may span lines, by their brackets.
#[derive(Default)]
struct Records {
    position: Position,
    number: i64,
    in_record: bool,
    in_string: bool,
    escaped: bool,
    depth: u64,
}

impl Records {
    /// Where the open record ends, if it does within these bytes.
    fn end_of_record(&mut self, bytes: &[u8], from: usize) -> Option<usize> {
        for (at, &byte) in (from..).zip(&bytes[from..]) {
            if self.in_string {
                // No string holds a line break, so one that lacks its quote does not swallow the rest of the file.
                self.in_string = byte != b'\n' && (self.escaped || byte != b'"');
                self.escaped = !self.escaped && byte == b'\\';
                continue;
            }
            match (byte, self.depth) {
                (b'"', _) => self.in_string = true,
                (b'{' | b'[', _) => self.depth += 1,
                (b',' | b'\n', 0) => return Some(at),
                (b']', 0) if self.position == Position::InArray => return Some(at),
                (b'}' | b']', 0 | 1) => return Some(at + 1),
                (b'}' | b']', _) => self.depth -= 1,
                _ => {}
            }
        }
        None
    }

    fn close_record(&mut self, window: &mut Window, end: usize) {
        self.number += 1;
        window.found(window.start..end, self.number);
        self.in_record = false;
        self.depth = 0;
        window.start = end;
        window.scanned = end;
    }
}

impl Splitter for Records {
    fn split(&mut self, window: &mut Window) -> Result<(), FileError> {
        window.has_more = false;
        while let Some(&byte) = window.bytes.get(window.scanned) {
            if window.is_full() {
                window.has_more = true;
                return Ok(());
            }
            if self.in_record {
                match self.end_of_record(&window.bytes, window.scanned) {
                    Some(end) => self.close_record(window, end),
                    None => window.scanned = window.bytes.len(),
                }
                continue;
            }
            match (byte, self.position) {
                (b' ' | b'\t' | b'\r' | b'\n' | b'\x0c', _) | (b',', Position::InArray | Position::Series) => {}
                (b'[', Position::BeforeArray) => self.position = Position::InArray,
                (b']', Position::InArray) => self.position = Position::AfterArray,
                (_, Position::AfterArray) => return Err(FileError::TextAfterArray(self.number)),
                _ => {
                    self.in_record = true;
                    continue;
                }
            }
            window.scanned += 1;
            window.start = window.scanned;
        }
        let next = self.number + 1;
        match (window.ended, self.position, self.in_record) {
            (true, Position::InArray, _) => Err(FileError::UnclosedArray(next)),
            (true, _, true) => Err(FileError::UnclosedRecord(next)),
            _ => Ok(()),
        }
    }
}
