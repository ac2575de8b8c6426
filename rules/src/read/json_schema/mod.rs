//! JSON Schema, drafts 4 to 2020-12.
//!
//! A schema and all that it refers to are first flattened into one document of draft 2020-12. Each keyword that has
//! an exact column form is then moved out of that document into a field, and what is left, if anything, becomes the
//! rule `json_schema`. A message is valid if it keeps both, and no fault is seen by both.

mod columns;
mod documents;
mod flatten;
pub(crate) mod keywords;
mod name;
mod pii;
mod scalars;
mod subject;
mod tidy;

use std::sync::Arc;

use serde_json::Value;

use self::documents::SchemaDocuments;
use super::{File, Loader, YamlNode};
use crate::{Contract, Mistake, Origin, Rule, RuleKind};

/// The name of the rule that holds whatever has no column form.
pub(crate) const RULE: &str = "json_schema";

pub(super) fn recognises(root: &YamlNode, _: &File) -> bool {
    let names_draft = root.text_of("$schema").is_some_and(|uri| uri.contains("json-schema.org"));
    let describes_each = |properties: &YamlNode| properties.entries().any(|(.., schema)| schema.is_map());
    // Other formats may name, for editors, the schema that they follow. None of those is a draft.
    names_draft
        || root.text_of("type") == Some("object")
        || root.get("properties").is_some_and(describes_each) && !root.has("type") && !root.has("schema")
        || ["$ref", "allOf", "anyOf", "oneOf", "patternProperties", "additionalProperties"]
            .iter()
            .any(|key| root.has(key))
        || subject::is_other_schema(root)
}

/// A schema that is a file of its own.
pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Vec<Contract> {
    let Some(root) = subject::of_message(root, file, loader) else { return Vec::new() };
    match contract(&root, file, loader) {
        Ok(mut contract) => {
            name::give(&mut contract, &root, file);
            loader.may_rename(&contract, None, [name::of_file(file)]);
            vec![contract]
        }
        Err(mistake) => {
            loader.leave_out(mistake);
            Vec::new()
        }
    }
}

/// The fields and the rule of a schema, whose references start from `file`. The error is that it allows no object.
pub(super) fn contract(root: &YamlNode, file: &File, loader: &mut Loader) -> Result<Contract, Mistake> {
    let mut contract = Contract { place: root.place.clone(), ..Contract::default() };
    let start = loader.mistakes.len();
    let Some(documents) = SchemaDocuments::load(root, file, loader) else { return Ok(contract) };
    let flat = flatten::flatten(&documents, &mut loader.mistakes);
    let Some(flat) = flat.filter(|_| !loader.failed_since(start)) else { return Ok(contract) };
    match columns::split(&flat, &mut contract) {
        Ok(None) => {}
        Ok(Some(schema)) => contract.rules.push(Rule {
            description: Some("The keywords of the JSON Schema that have no column form.".into()),
            ..Rule::new(RULE, RuleKind::JsonSchema { schema }, &root.place)
        }),
        Err(columns::NoObject(types)) => return Err(subject::no_object(root, &types)),
    }
    if !pii::mark(&flat, &file.pii_paths, &mut contract) {
        let message = "the tag `PII` is only on keys that are no fields, so nothing is masked";
        loader.warn(&root.place, message, "tag a property that the schema's own `properties` name");
    }
    // A registry knows a schema by its text, so one that stands alone is kept as it was written.
    let origin = documents.lone().cloned().unwrap_or_else(|| flat.into_schema());
    contract.origin = Origin::JsonSchema(Arc::new(origin));
    Ok(contract)
}

/// A self-contained schema of any draft as one of draft 2020-12, whose references all lead to its own `$defs`.
pub(crate) fn flattened(schema: &Value) -> Option<Value> {
    flatten::flatten(&SchemaDocuments::of(schema)?, &mut Vec::new()).map(flatten::FlatSchema::into_schema)
}
