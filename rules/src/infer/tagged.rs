//! The fields that the registry's schema of a topic tags as PII, whose values an inferred contract must not quote.

use std::sync::Arc;

use crate::{Contract, FieldType, LoadOptions, MemoryFiles, Subjects, load};

/// The paths of those fields, without `[]`.
#[derive(Clone, Debug, Default)]
pub struct TaggedFields(Vec<String>);

fn is_at_or_under(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl TaggedFields {
    /// Those of the subject `TOPIC-value`, and none if the registry does not give it.
    pub fn of_topic(topic: &str, subjects: Arc<dyn Subjects>) -> Self {
        let text = serde_json::json!({"name": "inferred", "schema": {"subject": format!("{topic}-value")}}).to_string();
        let files = MemoryFiles::from_iter([("inferred.yaml", text)]);
        let options = LoadOptions { files: Some(Arc::new(files)), subjects: Some(subjects), ..LoadOptions::default() };
        let loaded = load(&["inferred.yaml".into()], &options);
        let mut tagged = Self::default();
        let mut maps = Vec::new();
        for (path, field) in loaded.contracts.iter().chain(&loaded.broken).flat_map(Contract::all_fields) {
            let path = path.replace("[]", "");
            if field.pii {
                tagged.0.push(path);
            } else if matches!(field.kind, FieldType::Map(_)) {
                maps.push(path);
            }
        }
        // In a sample the keys of a map look like fields, so a map that holds a tagged field counts as a whole.
        maps.retain(|map| tagged.has_any_under(map));
        tagged.0.extend(maps);
        tagged
    }

    /// Whether the field is tagged, or is within one that is.
    pub(super) fn covers(&self, path: &str) -> bool {
        let path = path.replace("[]", "");
        self.0.iter().any(|tagged| is_at_or_under(&path, tagged))
    }

    pub(super) fn has_any_under(&self, path: &str) -> bool {
        let path = path.replace("[]", "");
        self.0.iter().any(|tagged| is_at_or_under(tagged, &path))
    }
}
