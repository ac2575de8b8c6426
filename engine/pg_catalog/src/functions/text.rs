//! Functions of text, and patterns.

use super::{Body, Call, Function, Parameters};
use crate::error::{Error, Result};
use crate::names;
use crate::types::Type;
use crate::value::Value;

const TEXT: Type = Type::TEXT;
const INT: Type = Type::INT4;

pub const FUNCTIONS: &[Function] = &[
    of_texts("|| textcat", |call| Ok([call.text(0)?, call.text(1)?].concat().into())),
    of_texts("concat", |call| Ok(call.values.iter().filter_map(Value::as_text).collect::<String>().into()))
        .with_nulls(),
    of_texts("concat_ws", |call| {
        let texts: Vec<_> = call.values.iter().skip(1).filter_map(Value::as_text).collect();
        Ok(call.value(0)?.as_text().map(|separator| texts.join(separator)).into())
    })
    .with_nulls(),
    of_texts("format", format).with_nulls(),
    of_texts("lower", |call| Ok(call.text(0)?.to_ascii_lowercase().into())),
    of_texts("upper", |call| Ok(call.text(0)?.to_ascii_uppercase().into())),
    of_texts("btrim", |call| Ok(call.text(0)?.trim_matches(&trimmed(call)?[..]).into())),
    of_texts("ltrim", |call| Ok(call.text(0)?.trim_start_matches(&trimmed(call)?[..]).into())),
    of_texts("rtrim", |call| Ok(call.text(0)?.trim_end_matches(&trimmed(call)?[..]).into())),
    of_texts("replace", |call| match call.text(1)? {
        "" => Ok(call.text(0)?.into()),
        old => Ok(call.text(0)?.replace(old, call.text(2)?).into()),
    }),
    of_texts("translate", |call| {
        let old = call.text(1)?;
        let new = call.text(2)?;
        let translated = |c| old.chars().position(|own| own == c).map_or(Some(c), |place| new.chars().nth(place));
        Ok(call.text(0)?.chars().filter_map(translated).collect::<String>().into())
    }),
    of_texts("quote_ident", |call| Ok(names::quoted(call.text(0)?).into())),
    of_texts("quote_literal", |call| Ok(literal(call.value(0)?).into())),
    of_texts("quote_nullable", |call| Ok(literal(call.value(0)?).into())).with_nulls(),
    of_texts("regexp_replace", regexp_replace),
    Function::new("parse_ident", &[], TEXT.array(), |call| Ok(names::parts(call.text(0)?)?.into_iter().collect())),
    Function::new("length char_length character_length", &[], INT, |call| Ok(call.text(0)?.chars().count().into())),
    Function::new("octet_length", &[], INT, |call| Ok(call.text(0)?.len().into())),
    Function::new("ascii", &[], INT, |call| Ok(call.text(0)?.chars().next().map_or(0, u32::from).into())),
    Function::new("chr", &[INT], TEXT, |call| {
        let letter = |value: &Value| char::from_u32(value.as_integer()?.try_into().ok()?);
        Ok(call.get(0, "a code point", letter)?.to_string().into())
    }),
    Function::new("strpos", &[], INT, |call| {
        let text = call.text(0)?;
        Ok(text.find(call.text(1)?).map_or(0, |at| text[..at].chars().count() + 1).into())
    }),
    Function::new("substr", &[TEXT, INT, INT], TEXT, substring),
    Function::new("substring", &[TEXT, TEXT, INT], TEXT, substring),
    Function::new("left", &[TEXT, INT], TEXT, |call| Ok(between(call.text(0)?, 0, kept(call)?))),
    Function::new("right", &[TEXT, INT], TEXT, |call| {
        let length = call.text(0)?.chars().count() as i64;
        Ok(between(call.text(0)?, length.saturating_sub(kept(call)?), length))
    }),
    Function::new("split_part", &[TEXT, TEXT, INT], TEXT, |call| {
        let parts: Vec<_> = call.text(0)?.split(call.text(1)?).collect();
        let number = call.integer(2)?;
        let place = if number < 0 { parts.len() as i64 + number } else { number - 1 };
        Ok(usize::try_from(place).ok().and_then(|place| parts.get(place)).map_or("", |part| part).into())
    }),
    Function::new("regexp_match", &[], TEXT.array(), |call| {
        let found = call.regex(1, call.text_or(2, "")?)?.captures(call.text(0)?);
        Ok(found.as_ref().map(super::groups).into())
    }),
    Function::new("regexp_split_to_array", &[], TEXT.array(), |call| {
        Ok(call.regex(1, call.text_or(2, "")?)?.split(call.text(0)?).collect())
    }),
    test("starts_with ^@", |call| Ok(call.text(0)?.starts_with(call.text(1)?).into())),
    test("~", |call| Ok(call.regex(1, "")?.is_match(call.text(0)?).into())),
    test("~*", |call| Ok(call.regex(1, "i")?.is_match(call.text(0)?).into())),
    test("!~", |call| Ok((!call.regex(1, "")?.is_match(call.text(0)?)).into())),
    test("!~*", |call| Ok((!call.regex(1, "i")?.is_match(call.text(0)?)).into())),
    test("~~", |call| Ok(is_like(call, "", "")?.into())),
    test("~~*", |call| Ok(is_like(call, "(?i)", "")?.into())),
    test("!~~", |call| Ok((!is_like(call, "", "")?).into())),
    test("!~~*", |call| Ok((!is_like(call, "(?i)", "")?).into())),
    test("similar_to", |call| Ok(is_like(call, "", "|*+?{}()[]^-,")?.into())),
];

const fn of_texts(names: &'static str, body: Body) -> Function {
    Function::new(names, &[], TEXT, body).taking(Parameters::Texts)
}

const fn test(names: &'static str, body: Body) -> Function {
    Function::new(names, &[], Type::BOOL, body).taking(Parameters::Texts)
}

fn trimmed(call: &Call<'_>) -> Result<Vec<char>> {
    Ok(call.text_or(1, " ")?.chars().collect())
}

fn literal(value: &Value) -> String {
    match value.as_text() {
        None => "NULL".into(),
        Some(text) if text.contains('\\') => format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''")),
        Some(text) => format!("'{}'", text.replace('\'', "''")),
    }
}

/// The characters from `start` up to `end`, counted from 0.
fn between(text: &str, start: i64, end: i64) -> Value {
    let within = (0..).zip(text.chars()).filter(|(place, _)| (start..end).contains(place));
    within.map(|(_, c)| c).collect::<String>().into()
}

/// How many characters `left` and `right` keep. A negative count says how many to drop.
fn kept(call: &Call<'_>) -> Result<i64> {
    let count = call.integer(1)?;
    Ok(if count < 0 { call.text(0)?.chars().count() as i64 + count } else { count })
}

fn substring(call: &Call<'_>) -> Result<Value> {
    if call.value(1)?.as_text().is_some() && !call.has(2) {
        let found = call.regex(1, "")?.captures(call.text(0)?);
        let part = found.and_then(|found| found.get(usize::from(found.len() > 1)));
        return Ok(part.map(|part| part.as_str()).into());
    }
    let start = call.integer(1)?.saturating_sub(1);
    let end = if call.has(2) { start.saturating_add(call.integer(2)?) } else { i64::MAX };
    Ok(between(call.text(0)?, start, end))
}

/// `operators` are the characters that mean what they do in a regular expression.
fn is_like(call: &Call<'_>, flags: &str, operators: &str) -> Result<bool> {
    let escape = call.text_or(2, "\\")?.chars().next();
    let mut pattern = format!("{flags}^(?:");
    let mut rest = call.text(1)?.chars();
    while let Some(c) = rest.next() {
        match c {
            _ if Some(c) == escape => {
                let escaped = rest.next().ok_or_else(|| Error::invalid("a pattern ends with its escape character"))?;
                pattern += &regex::escape(&escaped.to_string());
            }
            '%' => pattern += ".*",
            '_' => pattern += ".",
            _ if c.is_alphanumeric() || operators.contains(c) => pattern.push(c),
            _ => pattern += &regex::escape(&c.to_string()),
        }
    }
    Ok(call.catalog.regex(&(pattern + ")$"))?.is_match(call.text(0)?))
}

fn regexp_replace(call: &Call<'_>) -> Result<Value> {
    let flags = call.text_or(3, "")?;
    let mut replacement = String::new();
    let mut rest = call.text(2)?.chars().peekable();
    while let Some(c) = rest.next() {
        match c {
            '\\' if let Some(group) = rest.next_if(char::is_ascii_digit) => replacement += &format!("${{{group}}}"),
            '\\' if rest.next_if_eq(&'&').is_some() => replacement += "${0}",
            '\\' if rest.next_if_eq(&'\\').is_some() => replacement.push('\\'),
            '$' => replacement += "$$",
            _ => replacement.push(c),
        }
    }
    let most = usize::from(!flags.contains('g'));
    Ok(call.regex(1, flags)?.replacen(call.text(0)?, most, replacement).as_ref().into())
}

fn format(call: &Call<'_>) -> Result<Value> {
    let Some(template) = call.value(0)?.as_text() else { return Ok(Value::Null) };
    let mut text = String::new();
    let mut place = 0;
    let mut rest = template.chars().peekable();
    while let Some(c) = rest.next() {
        if c != '%' || rest.next_if_eq(&'%').is_some() {
            text.push(c);
            continue;
        }
        place += 1;
        text += &match rest.next() {
            Some('s') => call.value(place)?.to_string(),
            Some('I') => names::quoted(call.text(place)?),
            Some('L') => literal(call.value(place)?),
            _ => return Err(Error::Unsupported("a `format` other than %s, %I and %L".into())),
        };
    }
    Ok(text.into())
}
