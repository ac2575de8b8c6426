//! The contexts of Confluent's API. Each has its own subjects and ids, and `:.orders:name` is a subject in `.orders`.

use crate::config::RegistrySettings;

/// What a subject in the context starts with, which is nothing for the default context.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Context(String);

impl Context {
    pub fn configured(settings: &RegistrySettings) -> Self {
        match settings.context.as_deref().map(|name| name.trim_start_matches('.')) {
            None | Some("") => Self::default(),
            Some(name) => Self(format!(":.{name}:")),
        }
    }

    /// The context that a subject names, and the rest of it.
    pub fn split(subject: &str) -> (Self, &str) {
        match subject.strip_prefix(":.").and_then(|rest| rest.split_once(':')) {
            Some((name, rest)) => (Self(format!(":.{name}:")), rest),
            None => (Self::default(), subject),
        }
    }

    /// A subject that names a context of its own stays as it is.
    pub fn qualify(&self, subject: &str) -> String {
        if subject.starts_with(":.") { subject.to_owned() } else { format!("{}{subject}", self.0) }
    }

    /// The value of `?subject=` that stands for any subject in it.
    pub fn any_subject(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|prefix| !prefix.is_empty())
    }
}
