//! Confluent's tag `PII`, in a schema and in the registry's metadata beside it.

use std::sync::Arc;

use serde_json::{Value, json};
use stipule_rules::{
    Envelope, LoadedFiles, MessageContent, Purpose, Sample, SampledMessage, StatedSchema, SubjectSchema, Subjects,
    Target, infer, load, write,
};

use super::{load_first, options_for, rendered};

/// Has one schema, with these paths tagged.
struct Registry(String, &'static [&'static str]);

impl Subjects for Registry {
    fn schema(
        &self,
        subject: &str,
        _: Option<&str>,
    ) -> Result<SubjectSchema, Box<dyn std::error::Error + Send + Sync>> {
        assert_eq!(subject, "people-value");
        let mut schema = SubjectSchema::new(&self.0);
        schema.tags = self.1.iter().map(|path| ((*path).to_owned(), vec!["PII".to_owned()])).collect();
        schema.tags.insert("**.city".into(), vec!["PUBLIC".into()]);
        Ok(schema)
    }
}

fn loaded(schema: &impl ToString, paths: &'static [&'static str]) -> LoadedFiles {
    let mut options = options_for(&[("a.yaml", "name: a\nschema: {subject: people-value}")]);
    options.subjects = Some(Arc::new(Registry(schema.to_string(), paths)));
    load(&["a.yaml".into()], &options)
}

/// The paths of the fields that are `pii`.
fn masked(schema: &impl ToString, paths: &'static [&'static str]) -> String {
    let loaded = loaded(schema, paths);
    assert_eq!(rendered(&loaded), "");
    assert!(loaded.contracts[0].schema_is_registered);
    let fields = loaded.contracts[0].all_fields().into_iter().filter(|(_, field)| field.pii);
    fields.map(|(path, _)| path).collect::<Vec<_>>().join(" ")
}

fn avro() -> Value {
    let text = |name: &str| json!({"name": name, "type": "string"});
    let address = json!({"type": "record", "name": "Address", "fields": [text("street"), text("city")]});
    json!({"type": "record", "name": "hr.Person", "fields": [
        text("ssn"), text("blood"), {"name": "home", "type": address}, {"name": "either", "type": ["string", "Address"]},
    ]})
}

#[test]
fn metadata_tags_fields_of_avro_by_the_full_name_of_their_record() {
    assert_eq!(masked(&avro(), &[]), "");
    assert_eq!(masked(&avro(), &["hr.Person.ssn"]), "ssn");
    assert_eq!(masked(&avro(), &["**.ssn"]), "ssn");
    assert_eq!(masked(&avro(), &["hr.*.s?*"]), "ssn home.street either");
    assert_eq!(masked(&avro(), &["*.ssn"]), "");
    assert_eq!(masked(&avro(), &["hr.Address.street"]), "home.street either");
}

#[test]
fn metadata_tags_fields_of_protobuf_by_the_full_name_of_their_message() {
    let schema = "syntax = \"proto3\";\npackage hr;
        message Person { string ssn = 1; repeated Address homes = 2; Person boss = 3;
                         message Address { string street = 1; string city = 2; } }";
    assert_eq!(masked(&schema, &[]), "");
    assert_eq!(masked(&schema, &["**.ssn"]), "ssn boss");
    assert_eq!(masked(&schema, &["hr.Person.Address.*"]), "homes[].street homes[].city boss");
}

#[test]
fn metadata_tags_fields_of_json_schema_by_their_path() {
    let address = json!({"type": "object", "properties": {"street": {"type": "string"}, "city": {"type": "string"}}});
    let schema = json!({"type": "object", "properties": {
        "ssn": {"type": "string"}, "homes": {"type": "array", "items": address}, "either": {"oneOf": [{"type": "string"}, address]},
    }});
    assert_eq!(masked(&schema, &["$.ssn"]), "ssn");
    assert_eq!(masked(&schema, &["$.homes[*].street"]), "homes[].street");
    assert_eq!(masked(&schema, &["$.homes.street"]), "homes[].street");
    assert_eq!(masked(&schema, &["**.street"]), "homes[].street either");
}

#[test]
fn a_tag_in_a_json_schema_counts_wherever_it_stands() {
    let tagged = json!({"type": "string", "confluent:tags": ["pii"]});
    let schema = json!({
        "type": "object",
        "$defs": {"secret": tagged},
        "properties": {
            "other_tag": {"type": "string", "confluent:tags": ["PUBLIC"]},
            "referred": {"$ref": "#/$defs/secret"},
            "inner": {"oneOf": [{"type": "null"}, tagged]},
            "outer": {"oneOf": [{"type": "null"}, {"type": "string"}], "confluent:tags": ["PII"]},
            "list": {"type": "array", "items": tagged},
            "map": {"type": "object", "additionalProperties": tagged},
            "open": {"type": "object", "properties": {"a": {}}, "patternProperties": {"^x": tagged}},
            "boss": {"$ref": "#/properties/boss/$defs/any", "$defs": {"any": {"properties": {"ssn": tagged}}}},
        },
        "if": {"required": ["list"]},
        "then": {"properties": {"of_branch": tagged}},
    });
    assert_eq!(masked(&schema, &[]), "referred inner outer list[] map[] open boss of_branch");
    let nameless = json!({"type": "object", "additionalProperties": tagged});
    assert!(rendered(&loaded(&nameless, &[])).contains("nothing is masked"));
}

#[test]
fn an_exported_contract_keeps_the_tags_of_the_registry_or_says_that_it_does_not() {
    let contract = loaded(&avro(), &["**.ssn", "**.street"]).contracts.remove(0);
    for (target, file) in [("stipule", "a.yaml"), ("odcs", "a.yaml"), ("avro", "a.avsc"), ("json-schema", "a.json")] {
        let text = write(&contract, Target::named(target).unwrap()).text;
        let read = load_first(&[(file, text.as_str())]).contracts.remove(0);
        let masked: Vec<_> =
            read.all_fields().into_iter().filter(|(_, field)| field.pii).map(|(path, _)| path).collect();
        assert_eq!(masked, ["ssn", "home.street", "either"], "{target}");
    }
    let proto = "syntax = \"proto3\";\nmessage Person { string ssn = 1; }";
    let contract = loaded(&proto, &["Person.ssn"]).contracts.remove(0);
    assert_eq!(write(&contract, Target::named("protobuf").unwrap()).left_out, ["ssn.pii"]);
}

#[test]
fn an_inferred_contract_quotes_no_value_of_a_tagged_field() {
    let message = |number: usize| json!({"blood": format!("kind{}", number % 2), "home": {"city": "Oslo"}});
    let sampled =
        |number| SampledMessage { content: MessageContent::Row(message(number), Envelope::None), key: None, at: None };
    let messages: Vec<_> = (0..500).map(sampled).collect();
    let contract = |schemas: &[StatedSchema]| {
        let sample = Sample { topic: "people", messages: &messages, schemas, ..Sample::default() };
        infer(&sample, Purpose::Review).unwrap().finish().contract
    };
    assert!(contract(&[]).contains("kind1"));
    let schema = Registry(avro().to_string(), &["**.blood"]).schema("people-value", None).unwrap();
    let contract = contract(&[StatedSchema::Text(schema)]);
    assert!(!contract.contains("kind1") && contract.contains("pii: true"), "{contract}");
}
