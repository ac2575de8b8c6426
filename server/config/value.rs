//! The values of the config: each is text, in which references are replaced once the YAML has been parsed. So a
//! secret may hold any character and never changes the shape of the file.

use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use lettre::message::Mailbox;
use reqwest::Url;
use serde::de::{Error, IntoDeserializer, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;
use stipule_rules::Severity;

use super::TokenRole;

/// A value that has no way to be printed or serialised.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret<T = String>(T);

impl<T> Secret<T> {
    pub fn new(value: T) -> Self {
        Self(value)
    }

    pub fn expose(&self) -> &T {
        &self.0
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        substitute(&String::deserialize(from)?).map(Self).map_err(D::Error::custom)
    }
}

thread_local! {
    /// serde has no way to hand a field its context.
    static FOLDER: RefCell<PathBuf> = const { RefCell::new(PathBuf::new()) };
}

pub(super) fn relative_to<T>(folder: &Path, read: impl FnOnce() -> T) -> T {
    FOLDER.set(folder.to_owned());
    read()
}

/// Replaces `${NAME}` and `${file:PATH}`. `$${` stands for `${`, and what is put in is not looked at again.
fn substitute(mut rest: &str) -> anyhow::Result<String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        text.push_str(before);
        if before.ends_with('$') {
            text.push('{');
            rest = after;
            continue;
        }
        let (reference, after) =
            after.split_once('}').context("`${` is never closed; write `$${` to mean it as text")?;
        text.push_str(&look_up(reference)?);
        rest = after;
    }
    Ok(text + rest)
}

fn look_up(reference: &str) -> anyhow::Result<String> {
    if let Some(path) = reference.strip_prefix("file:") {
        let path = FOLDER.with_borrow(|folder| folder.join(path.trim()));
        let text = super::read_text(&path).map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
        return Ok(text.trim_end_matches(['\r', '\n']).to_owned());
    }
    if reference.is_empty() || !reference.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        bail!("expected `${{NAME}}` or `${{file:PATH}}`; write `$${{` to mean it as text");
    }
    std::env::var(reference).map_err(|error| match error {
        std::env::VarError::NotPresent => anyhow!("the environment variable {reference} is not set"),
        std::env::VarError::NotUnicode(_) => anyhow!("the environment variable {reference} is not UTF-8"),
    })
}

/// What a value can be read as. The error must not quote the text.
pub(super) trait FromText: Sized {
    fn from_text<E: Error>(text: &str) -> Result<Self, E>;
}

impl FromText for String {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        if text.trim().is_empty() { Err(E::custom("the value is empty")) } else { Ok(text.to_owned()) }
    }
}

impl<T: FromText> FromText for Secret<T> {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        T::from_text(text).map(Self)
    }
}

impl FromText for PathBuf {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        String::from_text(text).map(|path| FOLDER.with_borrow(|folder| folder.join(path)))
    }
}

impl FromText for Duration {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        let time = stipule_rules::parse_duration(text).ok().filter(|time| *time <= Self::from_hours(24 * 365));
        time.ok_or_else(|| E::custom("expected a time of at most a year, such as `10 seconds` or `2m`"))
    }
}

impl FromText for Url {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        let url = Self::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| E::custom("expected a URL that starts with http:// or https://"))
    }
}

impl FromText for Mailbox {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        text.trim().parse().map_err(|_| E::custom("expected one email address, such as `Data <data@example.org>`"))
    }
}

impl FromText for chrono_tz::Tz {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        text.trim().parse().map_err(|_| E::custom("expected a time zone, such as `Europe/Berlin`"))
    }
}

impl FromText for u16 {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        text.trim().parse().ok().filter(|port| *port > 0).ok_or_else(|| E::custom("expected a port from 1 to 65535"))
    }
}

impl FromText for bool {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        text.trim().parse().map_err(|_| E::custom("expected true or false"))
    }
}

/// Marks an enum that is written as one word, in any letter case.
pub(super) trait Word: for<'de> Deserialize<'de> {}
impl Word for TokenRole {}
impl Word for Severity {}

impl<T: Word> FromText for T {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        Self::deserialize(text.trim().to_lowercase().into_deserializer())
    }
}

pub(super) struct Value<T>(pub T);

impl<'de, T: FromText> Deserialize<'de> for Value<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::from_text(Secret::deserialize(from)?.expose()).map(Self)
    }
}

pub(super) fn one<'de, D: Deserializer<'de>, T: FromText>(from: D) -> Result<T, D::Error> {
    Value::deserialize(from).map(|Value(value)| value)
}

/// A key that may be left out. If it is there, it has a value.
pub(super) fn optional<'de, D: Deserializer<'de>, T: FromText>(from: D) -> Result<Option<T>, D::Error> {
    one(from).map(Some)
}

/// A list or a map whose entries may all be commented out.
pub(super) fn section<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

pub(super) fn period<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    let time: Duration = one(from)?;
    if time.is_zero() { Err(D::Error::custom("the time must be above zero")) } else { Ok(time) }
}

/// A secret that must fit in an HTTP header.
pub(super) fn credential<'de, D: Deserializer<'de>>(from: D) -> Result<Secret, D::Error> {
    let secret: Secret = one(from)?;
    let text = secret.expose().trim();
    if text.bytes().all(|byte| byte.is_ascii_graphic()) {
        Ok(Secret(text.to_owned()))
    } else {
        Err(D::Error::custom("expected printable ASCII with no spaces"))
    }
}

pub(super) fn optional_credential<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Secret>, D::Error> {
    credential(from).map(Some)
}

/// One value, or a list of at least one.
pub(super) fn many<'de, D: Deserializer<'de>, T: FromText>(from: D) -> Result<Vec<T>, D::Error> {
    let OneOrMany(values) = OneOrMany::deserialize(from)?;
    if values.is_empty() { Err(D::Error::custom("the list is empty")) } else { Ok(values) }
}

/// A name, with its place for the checks that need the whole file.
pub(super) fn name<'de, D: Deserializer<'de>>(from: D) -> Result<Spanned<String>, D::Error> {
    let name = Spanned::<Value<String>>::deserialize(from)?;
    Ok(Spanned::new(name.value.0, name.referenced, name.defined))
}

/// One name or a list of them, which may be empty.
pub(super) fn placed<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Spanned<String>>, D::Error> {
    let Spanned { value: OneOrMany(names), referenced, defined, .. } = Spanned::deserialize(from)?;
    Ok(names.into_iter().map(|name| Spanned::new(name, referenced, defined)).collect())
}

/// It is its own visitor, which starts empty.
struct OneOrMany<T>(Vec<T>);

impl<'de, T: FromText> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self(Vec::new()))
    }
}

impl<'de, T: FromText> Visitor<'de> for OneOrMany<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or a list (quote a number, or text that starts with `#`)")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(vec![one(text.into_deserializer())?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(Value(value)) = list.next_element()? {
            self.0.push(value);
        }
        Ok(self)
    }
}
