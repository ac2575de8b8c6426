//! The fields of a custom option, which are taken out one by one, so that none is overlooked.

use prost_reflect::{DynamicMessage, ReflectMessage, Value};

/// The value of the custom option of this full name, if it is set.
pub(super) fn custom(options: &DynamicMessage, name: &str) -> Option<DynamicMessage> {
    let (_, value) = options.extensions().find(|(extension, _)| extension.full_name() == name)?;
    value.as_message().cloned()
}

/// What has not been taken yet of an option that may not be set at all.
#[derive(Default)]
pub(super) struct Unread(Option<DynamicMessage>);

impl Unread {
    pub fn new(option: Option<DynamicMessage>) -> Self {
        Self(option)
    }

    pub fn take(&mut self, name: &str) -> Option<Value> {
        self.0.as_mut()?.take_field_by_name(name)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.take(name).is_some_and(|value| value.as_bool() == Some(true))
    }

    /// Empty if it is not set.
    pub fn text(&mut self, name: &str) -> String {
        self.take(name).and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
    }

    pub fn texts(&mut self, name: &str) -> Vec<String> {
        self.list(name).iter().filter_map(|value| value.as_str().map(str::to_owned)).collect()
    }

    pub fn message(&mut self, name: &str) -> Option<DynamicMessage> {
        self.take(name)?.as_message().cloned()
    }

    pub fn messages(&mut self, name: &str) -> Vec<Self> {
        self.list(name).iter().map(|value| Self(value.as_message().cloned())).collect()
    }

    fn list(&mut self, name: &str) -> Vec<Value> {
        if let Some(Value::List(items)) = self.take(name) { items } else { Vec::new() }
    }

    /// The names of all that is left. A field that the option's definition lacks is named by its number.
    pub fn left(&self) -> Vec<String> {
        let Some(option) = &self.0 else { return Vec::new() };
        let fields = option.fields().map(|(field, _)| field.name().to_owned());
        let extensions = option.extensions().map(|(extension, _)| extension.name().to_owned());
        let unknown = option.unknown_fields().map(|field| format!("{}_{}", option.descriptor().name(), field.number()));
        fields.chain(extensions).chain(unknown).collect()
    }
}
