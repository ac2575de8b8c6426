//! JSON's grammar (RFC 8259). Each function takes the place where something starts and gives the place after it.

pub(crate) mod block;

use std::borrow::Cow;
use std::ops::Range;

/// Where a text stops being JSON, and why.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Damage {
    pub at: usize,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cause {
    Expected(&'static str),
    Found(&'static str),
    TooDeep,
}

type Scanned<T = usize> = Result<T, Damage>;

fn expected<T>(at: usize, what: &'static str) -> Scanned<T> {
    Err(Damage { at, cause: Cause::Expected(what) })
}

fn found<T>(at: usize, what: &'static str) -> Scanned<T> {
    Err(Damage { at, cause: Cause::Found(what) })
}

#[inline(always)]
pub(crate) fn space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = bytes.get(at) {
        at += 1;
    }
    at
}

/// Steps over the bytes that `prefix` accepts. `accepts` is the same test for one byte.
#[inline(always)]
fn run(bytes: &[u8], mut at: usize, prefix: impl Fn(&[u8; 16]) -> usize, accepts: impl Fn(u8) -> bool) -> usize {
    while let Some(block) = block::at(bytes, at) {
        let length = prefix(block);
        at += length;
        if length < 16 {
            return at;
        }
    }
    while bytes.get(at).is_some_and(|&byte| byte >= 0x20 && byte != b'"' && byte != b'\\' && accepts(byte)) {
        at += 1;
    }
    at
}

/// A string, from its opening quote. Also says whether it has escapes.
#[inline]
pub(crate) fn string(bytes: &[u8], start: usize) -> Scanned<(usize, bool)> {
    let mut at = start + 1;
    let mut escaped = false;
    loop {
        at = run(bytes, at, block::plain_prefix, |byte| byte.is_ascii());
        match bytes.get(at) {
            Some(b'"') => return Ok((at + 1, escaped)),
            Some(b'\\') => {
                at = escape(bytes, at)?.1;
                escaped = true;
            }
            Some(0x80..) => {
                let end = run(bytes, at, block::unescaped_prefix, |_| true);
                if let Err(error) = simdutf8::compat::from_utf8(&bytes[at..end]) {
                    return found(at + error.valid_up_to(), "text that is not UTF-8");
                }
                at = end;
            }
            Some(_) => return found(at, "a control character in a string"),
            None => return expected(at, "the end of the string"),
        }
    }
}

/// An escape, from its backslash.
fn escape(bytes: &[u8], at: usize) -> Scanned<(char, usize)> {
    let unit = |at: usize| match bytes.get(at..at + 6)? {
        [b'\\', b'u', digits @ ..] => {
            digits.iter().try_fold(0, |unit, &d| Some(unit * 16 + char::from(d).to_digit(16)?))
        }
        _ => None,
    };
    let simple = match bytes.get(at + 1) {
        Some(&byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        _ => {
            let Some(first) = unit(at) else { return found(at, "an escape that is not valid") };
            let (code, end) = match (first, char::from_u32(first).map_or_else(|| unit(at + 6), |_| None)) {
                (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) => {
                    (0x10000 + ((first & 0x3ff) << 10) + (low & 0x3ff), at + 12)
                }
                _ => (first, at + 6),
            };
            return char::from_u32(code).map_or(found(at, "half of a surrogate pair"), |letter| Ok((letter, end)));
        }
    };
    Ok((simple, at + 2))
}

/// Appends what stands between the quotes of a string that [`string`] has accepted.
pub(crate) fn unescape(mut inner: &[u8], out: &mut Vec<u8>) {
    loop {
        let plain = run(inner, 0, block::unescaped_prefix, |_| true);
        out.extend_from_slice(&inner[..plain]);
        let Ok((letter, end)) = escape(inner, plain) else { return };
        out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
        inner = &inner[end..];
    }
}

/// The text of a string that [`string`] has accepted, given with its quotes.
pub(crate) fn text(quoted: &[u8]) -> Cow<'_, [u8]> {
    let inner = &quoted[1..quoted.len() - 1];
    if !inner.contains(&b'\\') {
        return inner.into();
    }
    let mut out = Vec::new();
    unescape(inner, &mut out);
    out.into()
}

#[inline]
pub(crate) fn number(bytes: &[u8], start: usize) -> Scanned {
    let digits = |start: usize| {
        let count = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        if count == 0 { expected(start, "a digit") } else { Ok(start + count) }
    };
    let first = start + usize::from(bytes.get(start) == Some(&b'-'));
    let mut at = if bytes.get(first) == Some(&b'0') { first + 1 } else { digits(first)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

/// A key and its colon. Gives the key with its quotes, whether it has escapes, and the start of the value.
#[inline]
pub(crate) fn key(bytes: &[u8], start: usize) -> Scanned<(Range<usize>, bool, usize)> {
    if bytes.get(start) != Some(&b'"') {
        return expected(start, "a key in double quotes");
    }
    let (end, escaped) = string(bytes, start)?;
    let colon = space(bytes, end);
    if bytes.get(colon) == Some(&b':') {
        Ok((start..end, escaped, space(bytes, colon + 1)))
    } else {
        expected(colon, "`:`")
    }
}

/// The objects and arrays that are open, one bit each. Only past 64 levels does it allocate.
#[derive(Default)]
struct Nesting {
    depth: usize,
    objects: u64,
    outer: Vec<u64>,
}

impl Nesting {
    fn open(&mut self, object: bool) {
        if self.depth > 0 && self.depth.is_multiple_of(64) {
            self.outer.push(self.objects);
        }
        self.objects = self.objects << 1 | u64::from(object);
        self.depth += 1;
    }

    fn close(&mut self) {
        self.objects >>= 1;
        self.depth -= 1;
        if self.depth.is_multiple_of(64) {
            self.objects = self.outer.pop().unwrap_or(0);
        }
    }
}

/// Checks any value that nests at most `levels` deep, without recursion.
pub(crate) fn value(bytes: &[u8], mut at: usize, levels: usize) -> Scanned {
    let mut nesting = Nesting::default();
    loop {
        at = match bytes.get(at..).unwrap_or_default() {
            [b'"', ..] => string(bytes, at)?.0,
            [b'-' | b'0'..=b'9', ..] => number(bytes, at)?,
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => at + 4,
            [b'f', b'a', b'l', b's', b'e', ..] => at + 5,
            [b'{' | b'[', ..] if nesting.depth >= levels => return Err(Damage { at, cause: Cause::TooDeep }),
            &[opener @ (b'{' | b'['), ..] => {
                let first = space(bytes, at + 1);
                // In ASCII each closing bracket is two after its opening one.
                if bytes.get(first) != Some(&(opener + 2)) {
                    nesting.open(opener == b'{');
                    at = if opener == b'{' { key(bytes, first)?.2 } else { first };
                    continue;
                }
                first + 1
            }
            _ => return expected(at, "a value"),
        };
        loop {
            if nesting.depth == 0 {
                return Ok(at);
            }
            at = space(bytes, at);
            match (bytes.get(at), nesting.objects & 1 == 1) {
                (Some(b','), true) => break at = key(bytes, space(bytes, at + 1))?.2,
                (Some(b','), false) => break at = space(bytes, at + 1),
                (Some(b'}'), true) | (Some(b']'), false) => nesting.close(),
                (_, true) => return expected(at, "`,` or `}`"),
                (_, false) => return expected(at, "`,` or `]`"),
            }
            at += 1;
        }
    }
}

/// JSON text without the byte order mark that some producers put before it.
#[inline(always)]
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Where the value of a message starts: after a byte order mark and space.
#[inline(always)]
pub(crate) fn start(bytes: &[u8]) -> usize {
    space(bytes, bytes.len() - without_bom(bytes).len())
}

#[inline(always)]
pub(crate) fn opens_object(bytes: &[u8]) -> bool {
    bytes.first() == Some(&b'{') || bytes.get(start(bytes)) == Some(&b'{')
}

/// Checks a whole message, and gives its value without the space around it.
pub(crate) fn document(bytes: &[u8], levels: usize) -> Scanned<&[u8]> {
    let start = start(bytes);
    let end = value(bytes, start, levels)?;
    let rest = space(bytes, end);
    if rest == bytes.len() { Ok(&bytes[start..end]) } else { found(rest, "more text after the value") }
}

/// The members of an object or the items of an array that has been checked: each key, with its quotes (empty for an
/// item), and the place of its value.
pub(crate) fn parts(bytes: &[u8], opener: usize) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    let mut at = opener;
    std::iter::from_fn(move || {
        if !matches!(bytes.get(at)?, b'{' | b'[' | b',') {
            return None;
        }
        let first = space(bytes, at + 1);
        let (name, _, start) = if bytes[opener] == b'{' { key(bytes, first).ok()? } else { (0..0, false, first) };
        let end = value(bytes, start, usize::MAX).ok()?;
        at = space(bytes, end);
        Some((&bytes[name], start..end))
    })
}

/// The last value of each of these keys in a checked value, if that is an object.
pub(crate) fn members<'a, const N: usize>(object: &'a [u8], names: [&str; N]) -> [Option<&'a [u8]>; N] {
    let mut found = [None; N];
    if !object.starts_with(b"{") {
        return found;
    }
    for (key, value) in parts(object, 0) {
        if let Some(place) = names.iter().position(|name| *name.as_bytes() == *text(key)) {
            found[place] = Some(&object[value]);
        }
    }
    found
}

/// The number that a checked value holds, if that is a string of just a number.
pub(crate) fn quoted_number(value: &[u8]) -> Option<&[u8]> {
    let [b'"', inner @ .., b'"'] = value else { return None };
    number(inner, 0).is_ok_and(|end| end == inner.len()).then_some(inner)
}

/// Appends a checked value without the space between its parts, and stops once `out` is longer than `limit`.
pub(crate) fn compact(value: &[u8], out: &mut Vec<u8>, limit: usize) {
    let mut at = 0;
    while at < value.len() && out.len() <= limit {
        let end = if value[at] == b'"' { string(value, at).map_or(value.len(), |(end, _)| end) } else { at + 1 };
        out.extend_from_slice(&value[at..end]);
        at = space(value, end);
    }
}

/// Appends UTF-8 as a JSON string.
pub fn quote(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    loop {
        let plain = run(text, 0, block::unescaped_prefix, |_| true);
        out.extend_from_slice(&text[..plain]);
        match text.get(plain) {
            None => return out.push(b'"'),
            Some(&byte @ (b'"' | b'\\')) => out.extend([b'\\', byte]),
            Some(b'\n') => out.extend(b"\\n"),
            Some(byte) => out.extend(format!("\\u{byte:04x}").bytes()),
        }
        text = &text[plain + 1..];
    }
}

/// The type of a checked value.
pub(crate) fn type_of(value: &[u8]) -> &'static str {
    match value.first() {
        Some(b'"') => "string",
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ if value.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) => "number",
        _ => "integer",
    }
}
