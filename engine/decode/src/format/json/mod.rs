//! JSON, from bytes straight into columns.
//!
//! A message is read once, in the hope that it is well formed and repeats no key. If that fails it is rolled back,
//! and only then is it worked out why: a damaged one is explained, and one that repeats a key is read again.

pub mod extended;
mod fast_path;
mod predictor;
mod show;

use foldhash::{HashMap, HashSet};

use super::Refusal;
use super::binary::{Fault, MAX_LEVELS};
use crate::Undeclared;
use crate::rows::columns::Values;
use crate::rows::connect;
use crate::rows::findings::OBSERVED_BYTES;
use crate::rows::layout::ROOT;
use crate::rows::misfit::Misfit;
use crate::rows::writer::{RowWriter, TooLarge};
use crate::scan::{self, Cause, Damage, type_of};
use crate::value::number::Short;
use crate::value::scalar::WireScalar;
use fast_path::Cursor;
pub(crate) use predictor::KeyPredictor;
use predictor::Next;
pub(crate) use show::show;

/// How many bytes past a message the reader likes to have, so that it can look at whole blocks up to the end.
pub(crate) const SLACK: usize = fast_path::WINDOW;

/// Reads the JSON messages of a batch. Its methods give the place after what they read, or `None` to give up.
pub(crate) struct Reader<'r, 'a> {
    pub rows: &'r mut RowWriter<'a>,
    pub predictor: &'r mut KeyPredictor,
    pub scratch: &'r mut Vec<u8>,
    /// How deep the message may nest.
    pub levels: usize,
    /// The message is known to be well formed, and may repeat keys.
    pub repeats: bool,
}

impl Reader<'_, '_> {
    /// Reads the message in the first `length` of `bytes` as the next row, or says why it has none.
    #[inline(always)]
    pub fn message(&mut self, bytes: &[u8], length: usize) -> Result<(), Refusal> {
        let start = scan::start(bytes);
        // Whatever follows the message can only be read if the message is cut short, and then `end` is past it.
        if bytes.get(start) == Some(&b'{')
            && let Some(end) = self.object(bytes, start, ROOT, self.rows.next_row())
            && (end == length || scan::space(&bytes[..length], end) == length)
        {
            return Ok(());
        }
        self.message_again(&bytes[..length])
    }

    #[cold]
    fn message_again(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let value = object_of(bytes, self.levels, self.rows.nodes[ROOT].masked)?;
        self.rows.roll_back();
        self.repeats = true;
        let end = self.object(value, 0, ROOT, self.rows.next_row());
        self.repeats = false;
        end.map(drop).ok_or_else(|| Refusal::Bad(format!("the message {}", Fault::TooLarge)))
    }

    /// Reads a value that is known to be well formed into a column that has reached the row.
    pub fn checked(&mut self, value: &[u8], node: usize, row: usize) -> Result<(), TooLarge> {
        let repeats = std::mem::replace(&mut self.repeats, true);
        let end = self.any_value(value, 0, node, row);
        self.repeats = repeats;
        end.map(drop).ok_or(TooLarge)
    }

    /// Like [`Self::checked`], for JSON that was made from a binary value.
    pub fn transcoded(&mut self, value: &[u8], node: usize, row: usize) -> Result<(), TooLarge> {
        self.rows.builders[node].reach(row);
        let transcoded = std::mem::replace(&mut self.rows.transcoded, true);
        let read = self.checked(value, node, row);
        self.rows.transcoded = transcoded;
        read
    }

    /// Adds a single value of a binary message, which may be JSON inside a text.
    #[inline(always)]
    pub fn put(&mut self, node: usize, row: usize, value: WireScalar) -> Result<(), TooLarge> {
        match value {
            WireScalar::Text(text) if self.rows.is_document(node, text) => self.document(text, node, row),
            _ => {
                self.rows.put(node, row, value);
                Ok(())
            }
        }
    }

    /// Reads the text of a column such as `jsonb`. The values within it are not written in Kafka Connect's way.
    #[inline(never)]
    fn document(&mut self, text: &[u8], node: usize, row: usize) -> Result<(), TooLarge> {
        let forms = self.rows.connect.forms.take();
        let builder = &mut self.rows.builders[node];
        let mut read = Ok(());
        match (scan::document(text, self.levels.saturating_sub(self.rows.nodes[node].depth)), &mut builder.values) {
            // To the database this is a value like any other.
            (Ok(b"null"), Values::Json(texts)) => {
                texts.push(b"null");
                builder.len += 1;
            }
            (Ok(b"null"), _) => builder.pad(row + 1),
            (Ok(value), _) => read = self.checked(value, node, row),
            (Err(_), _) => self.rows.put(node, row, WireScalar::Text(text)),
        }
        self.rows.connect.forms = forms;
        read
    }

    /// How deep a binary value of this node may nest.
    pub fn binary_levels(&self, node: usize) -> usize {
        self.levels.min(MAX_LEVELS).saturating_sub(self.rows.nodes[node].depth)
    }

    fn object(&mut self, bytes: &[u8], opener: usize, node: usize, row: usize) -> Option<usize> {
        if self.rows.nodes[node].depth >= self.levels {
            return None;
        }
        if self.repeats {
            return self.last_members(bytes, opener, node, row);
        }
        let mut cursor =
            Cursor { at: opener + 1, place: predictor::inside(node), missing: self.rows.nodes[node].required.len() };
        // Now and then a row takes the long way, on which the guesses are put in order.
        let places = if row.is_multiple_of(64) { 0 } else { usize::MAX };
        loop {
            let known = self.predictor.places();
            let guess =
                fast_path::fields(bytes, &mut cursor, row, &known[..places.min(known.len())], &mut self.rows.builders);
            let (next, start) = match guess.map(|guess| (guess.next, cursor.at + guess.length())) {
                Some(found) => found,
                None => self.next_field(bytes, cursor.at, node, cursor.place)?,
            };
            match next {
                Next::Field(field) => {
                    let (at, required) = self.value(bytes, start, field as usize, row)?;
                    let missing = cursor.missing - usize::from(required);
                    cursor = Cursor { at, place: predictor::after(field as usize), missing };
                }
                Next::Undeclared(undeclared) => {
                    cursor.at = self.undeclared(bytes, start, node, undeclared)?;
                    cursor.place = undeclared as usize;
                }
                Next::End if start > bytes.len() => return None,
                Next::End => {
                    if cursor.missing == 0 {
                        self.rows.builders[node].len = row + 1
                    } else {
                        self.rows.close_struct(node, row)
                    }
                    return Some(start);
                }
            }
        }
    }

    /// Parses up to the next value that can be guessed, and learns the way there.
    #[inline(never)]
    fn next_field(&mut self, bytes: &[u8], from: usize, node: usize, place: usize) -> Option<(Next, usize)> {
        if let Some(found) = self.predictor.find(place, bytes, from) {
            return Some(found);
        }
        let parent = &self.rows.nodes[node];
        let mut after = from;
        let (next, start) = loop {
            let at = scan::space(bytes, after);
            let first = after == from && place == predictor::inside(node);
            let (key, escaped, start) = match bytes.get(at)? {
                b'}' => break (Next::End, at + 1),
                b',' if !first => scan::key(bytes, scan::space(bytes, at + 1)).ok()?,
                b'"' if first => scan::key(bytes, at).ok()?,
                _ => return None,
            };
            let name = unescaped(&bytes[key], escaped, self.scratch);
            if let Some(field) = parent.child(name) {
                break (Next::Field(field as u32), start);
            }
            // Such a key is never guessed, so that it always comes this way.
            if self.rows.is_telltale(node, name) {
                self.rows.is_irregular = true;
            } else if let Some(undeclared) = self.predictor.undeclared(node, name) {
                break (Next::Undeclared(undeclared), start);
            }
            after = scan::value(bytes, start, self.levels - parent.depth - 1).ok()?;
            self.rows.findings.undeclared(node, name, type_of(&bytes[start..after]));
        };
        if after == from {
            self.predictor.learn(place, &bytes[from..start], next);
        }
        Some((next, start))
    }

    #[inline(never)]
    fn undeclared(&mut self, bytes: &[u8], at: usize, parent: usize, undeclared: u32) -> Option<usize> {
        let start = scan::space(bytes, at);
        let node = &self.rows.nodes[parent];
        let end = match (bytes.get(start)?, Short::read(bytes, start)) {
            (b'"', _) => scan::string(bytes, start).ok()?.0,
            (_, Some((_, end))) => end,
            _ => scan::value(bytes, start, self.levels - node.depth - 1).ok()?,
        };
        if node.undeclared() != Undeclared::Ignore {
            self.rows.findings.undeclared(parent, self.predictor.name(undeclared), type_of(&bytes[start..end]));
        }
        Some(end)
    }

    /// Reads the commonest forms of each type, and leaves the rest to [`Self::any_value`]. Also says whether a
    /// required column now has its value.
    #[inline(always)]
    fn value(&mut self, bytes: &[u8], at: usize, node: usize, row: usize) -> Option<(usize, bool)> {
        let builder = &mut self.rows.builders[node];
        if !builder.reach(row) {
            return None;
        }
        if builder.plain
            && let Some(end) = fast_path::value(bytes, at, &mut builder.values)
        {
            builder.len = row + 1;
            return Some((end, builder.required));
        }
        let is_object = matches!(builder.values, Values::Struct) && bytes.get(at) == Some(&b'{');
        let end = if is_object { self.object(bytes, at, node, row) } else { self.any_value(bytes, at, node, row) }?;
        let builder = &self.rows.builders[node];
        Some((end, builder.required && builder.len > row))
    }

    #[inline(never)]
    fn any_value(&mut self, bytes: &[u8], at: usize, node: usize, row: usize) -> Option<usize> {
        let at = scan::space(bytes, at);
        let first = *bytes.get(at)?;
        let builder = &mut self.rows.builders[node];
        match (first, &builder.values) {
            (b'{', Values::Struct) => return self.object(bytes, at, node, row),
            (b'[', Values::List(_)) | (b'{', Values::Map(..)) => return self.items(bytes, at, node),
            (b'"', _) => {
                let (end, escaped) = scan::string(bytes, at).ok()?;
                let text = unescaped(&bytes[at..end], escaped, self.scratch);
                if self.rows.is_document(node, text) {
                    let text = text.to_vec();
                    self.document(&text, node, row).ok()?;
                } else {
                    self.rows.put(node, row, WireScalar::Text(text));
                }
                return Some(end);
            }
            _ => {}
        }
        let end = scan::value(bytes, at, self.levels - self.rows.nodes[node].depth).ok()?;
        let value = &bytes[at..end];
        match (first, &mut builder.values) {
            (b'n', _) => self.rows.null(node, row),
            (_, Values::Json(texts)) => {
                scan::compact(value, &mut texts.bytes, usize::MAX);
                texts.close();
                builder.len += 1;
                self.rows.is_irregular |= self.rows.may_be_avro && matches!(first, b'{' | b'[');
            }
            (b'{', Values::Decimal { .. } | Values::Double(_) | Values::Int(_) | Values::Bigint(_))
                if self.rows.connect.forms.is_some()
                    && let Some((digits, scale)) = connect::variable_decimal(value) =>
            {
                self.rows.put(node, row, WireScalar::Decimal(&digits, scale));
            }
            (b't' | b'f', _) => self.rows.put(node, row, WireScalar::Boolean(first == b't')),
            (b'{' | b'[', _) => self.rows.mistyped(node, row, type_of(value), Misfit::Kind, || {
                let mut observed = Vec::new();
                scan::compact(value, &mut observed, OBSERVED_BYTES);
                observed
            }),
            _ => self.rows.put(node, row, WireScalar::Number(value)),
        }
        Some(end)
    }

    /// The items of a list or the entries of a map.
    fn items(&mut self, bytes: &[u8], opener: usize, node: usize) -> Option<usize> {
        let item = self.rows.nodes[node].children[0];
        let is_map = bytes[opener] == b'{';
        if self.rows.nodes[node].depth >= self.levels {
            return None;
        }
        if is_map && self.repeats {
            return self.last_members(bytes, opener, node, 0);
        }
        let closer = if is_map { b'}' } else { b']' };
        let mut row = self.rows.builders[node].items();
        let mut at = scan::space(bytes, opener + 1);
        let mut more = *bytes.get(at)? != closer;
        while more {
            if is_map {
                let (key, escaped, start) = scan::key(bytes, at).ok()?;
                self.rows.map_key(node, unescaped(&bytes[key], escaped, self.scratch));
                at = start;
            }
            at = scan::space(bytes, self.value(bytes, at, item, row)?.0);
            self.rows.close_item(item, row).ok()?;
            row += 1;
            match *bytes.get(at)? {
                b',' => at = scan::space(bytes, at + 1),
                byte if byte == closer => more = false,
                _ => return None,
            }
        }
        if is_map && self.rows.repeats_key(node, row) {
            return None;
        }
        self.rows.builders[node].close_items(row);
        Some(at + 1)
    }

    /// A checked object as a struct or a map, in which the last of equal keys counts.
    #[cold]
    fn last_members(&mut self, bytes: &[u8], opener: usize, node: usize, row: usize) -> Option<usize> {
        let mut members = Vec::new();
        let mut places = HashMap::default();
        let mut end = opener + 1;
        for (key, value) in scan::parts(bytes, opener) {
            end = value.end;
            let place = *places.entry(scan::text(key)).or_insert(members.len());
            if place == members.len() { members.push((scan::text(key), value)) } else { members[place].1 = value }
        }
        if let Values::Struct = self.rows.builders[node].values {
            let nodes = self.rows.nodes;
            let is_own_name = |name: &[u8], field: usize| nodes[field].column.name.as_bytes() == name;
            let mut taken = HashSet::default();
            for (name, value) in members {
                match nodes[node].child(&name) {
                    // A column's own name counts before any other for it.
                    Some(field)
                        if !is_own_name(&name, field) && places.contains_key(nodes[field].column.name.as_bytes()) => {}
                    Some(field) if !taken.insert(field) => {}
                    Some(field) => _ = self.value(bytes, value.start, field, row)?,
                    None => self.rows.findings.undeclared(node, &name, type_of(&bytes[value])),
                }
            }
            self.rows.is_irregular = true;
            self.rows.close_struct(node, row);
        } else {
            let item = self.rows.nodes[node].children[0];
            let first = self.rows.builders[node].items();
            for (row, (name, value)) in (first..).zip(&members) {
                self.rows.map_key(node, name);
                self.value(bytes, value.start, item, row)?;
                self.rows.close_item(item, row).ok()?;
            }
            self.rows.builders[node].close_items(first + members.len());
        }
        Some(scan::space(bytes, end) + 1)
    }
}

#[inline]
fn unescaped<'t>(quoted: &'t [u8], escaped: bool, scratch: &'t mut Vec<u8>) -> &'t [u8] {
    let inner = &quoted[1..quoted.len() - 1];
    if !escaped {
        return inner;
    }
    scratch.clear();
    scan::unescape(inner, scratch);
    scratch
}

/// The object that a message is, or why it is none. Nothing of a `masked` message is quoted.
pub(crate) fn object_of(bytes: &[u8], levels: usize, masked: bool) -> Result<&[u8], Refusal> {
    let Damage { at, cause } = match scan::document(bytes, levels) {
        Ok(value @ [b'{', ..]) => return Ok(value),
        Ok(value) => return Err(Refusal::Bad(format!("the message is a JSON {}, not an object", type_of(value)))),
        Err(_) if scan::start(bytes) == bytes.len() => return Err(Refusal::Bad("the message is empty".to_owned())),
        Err(damage) => damage,
    };
    let byte = at + 1;
    Err(Refusal::Bad(match (cause, bytes.get(at)) {
        (Cause::TooDeep, _) => format!("the message nests deeper than the limit of {levels} at byte {byte}"),
        (Cause::Found(what), _) => format!("the message is not JSON: it has {what} at byte {byte}"),
        (Cause::Expected(what), None) => format!("the message is not JSON: it ends after byte {at}, before {what}"),
        (Cause::Expected(what), Some(_)) if masked => {
            format!("the message is not JSON: expected {what} at byte {byte}")
        }
        (Cause::Expected(what), Some(_)) => {
            let found = bytes[at..bytes.len().min(at + 12)].escape_ascii().to_string().replace("\\\"", "\"");
            format!("the message is not JSON: expected {what} at byte {byte}, but found `{found}`")
        }
    }))
}
