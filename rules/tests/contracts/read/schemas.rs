//! JSON Schema, Avro and Protobuf as contracts. The verdicts on messages are tested through the binary.

use std::fmt::Write;
use std::sync::Arc;

use stipule_rules::{
    Contract, Encoding, FieldType, LoadOptions, NullMeans, Origin, RuleKind, SubjectSchema, Subjects, load,
};

use super::{load_first, options_for, rendered};
use crate::expected::{assert_cases, corpus, files_under};

/// A line for the contract, for each field and for each rule, with all that is not a default.
fn outline(contract: &Contract) -> String {
    let mut text = format!("{} unknown={:?}\n", contract.name, contract.unknown_fields);
    for (path, field) in contract.all_fields() {
        let bound = |sign: &str, bound: &stipule_rules::Bound| {
            format!("{sign}{}{}", if bound.exclusive { "" } else { "=" }, bound.value)
        };
        let words = [
            field.required.then(|| "required".to_owned()),
            (field.null_means != NullMeans::Missing).then(|| format!("null={:?}", field.null_means)),
            (field.encoding != Encoding::Plain).then(|| format!("{:?}", field.encoding)),
            if let FieldType::Object { unknown_fields: Some(own), .. } = field.kind {
                Some(format!("unknown={own:?}"))
            } else {
                None
            },
            field.allowed.as_ref().map(|values| format!("enum={}", values.join(","))),
            field.minimum.as_ref().map(|least| bound(">", least)),
            field.maximum.as_ref().map(|most| bound("<", most)),
            field.multiple_of.as_ref().map(|step| format!("step={step}")),
            field.min_length.map(|least| format!("length>={least}")),
            field.max_length.map(|most| format!("length<={most}")),
            field.pattern.as_ref().map(|pattern| format!("/{pattern}/")),
            field.format.clone(),
            field.unique_items.then(|| "unique_items".to_owned()),
            field.pii.then(|| "pii".to_owned()),
            field.description.as_ref().map(|description| format!("{description:?}")),
        ];
        let words: String = words.into_iter().flatten().map(|word| format!(" {word}")).collect();
        writeln!(text, "{}:{} {path} {}{words}", field.place.file, field.place.line, field.kind).unwrap();
    }
    for rule in &contract.rules {
        let RuleKind::JsonSchema { schema } = &rule.kind else { continue };
        let mut schema = schema.clone();
        schema.as_object_mut().unwrap().shift_remove("$schema");
        writeln!(text, "{}: {schema}", rule.name).unwrap();
    }
    if let Origin::Avro(schema) = &contract.origin
        && contract.all_fields().iter().any(|(_, field)| field.place.file != contract.place.file)
    {
        writeln!(text, "{schema}").unwrap();
    }
    text
}

fn outcome(files: &[(&str, &str)]) -> String {
    let loaded = load_first(files);
    let mistakes = loaded.mistakes.iter().map(|mistake| {
        format!(
            "{} {}: {}: {}\n",
            mistake.level.name(),
            mistake.place,
            mistake.message,
            mistake.hint.as_deref().unwrap_or("-")
        )
    });
    mistakes.chain(loaded.contracts.iter().map(outline)).collect()
}

#[test]
fn json_schemas_are_split_into_fields_and_the_rest() {
    assert_cases("read/json_schema.txt", outcome);
}

#[test]
fn avro_schemas_are_read() {
    assert_cases("read/avro.txt", outcome);
}

#[test]
fn proto_files_are_read() {
    assert_cases("read/protobuf.txt", outcome);
}

#[test]
fn a_subject_finds_its_references_in_the_registry() {
    struct Registry([&'static str; 3]);
    impl Subjects for Registry {
        fn schema(&self, _: &str, _: Option<&str>) -> Result<SubjectSchema, Box<dyn std::error::Error + Send + Sync>> {
            let mut schema = SubjectSchema::new(self.0[0]);
            schema.references.insert(self.0[1].into(), self.0[2].into());
            Ok(schema)
        }
    }
    let address = r#"{"type": "object", "properties": {"city": {"type": "string"}}}"#;
    for texts in [
        [r#"{"type": "object", "properties": {"to": {"$ref": "address.json"}}}"#, "address.json", address],
        [
            r#"{"type": "object", "properties": {"to": {"$ref": "https://example.org/a"}}}"#,
            "https://example.org/a",
            address,
        ],
        [
            r#"{"type": "record", "name": "shop.Order", "fields": [{"name": "to", "type": "Address"}]}"#,
            "shop.Address",
            r#"{"type": "record", "name": "shop.Address", "fields": [{"name": "city", "type": "string"}]}"#,
        ],
        [
            "syntax = \"proto3\";\nimport \"a/b.proto\";\nmessage Order { Address to = 1; }",
            "a/b.proto",
            "syntax = \"proto3\";\nmessage Address { string city = 1; }",
        ],
        // The same two files as descriptors.
        [
            "CgdvLnByb3RvGglhL2IucHJvdG8iHQoFT3JkZXISFAoCdG8YASABKAsyCC5BZGRyZXNzYgZwcm90bzM=",
            "a/b.proto",
            "CglhL2IucHJvdG8iFwoHQWRkcmVzcxIMCgRjaXR5GAEgASgJYgZwcm90bzM=",
        ],
    ] {
        let mut options = options_for(&[("a.yaml", "name: a\nschema: {subject: orders-value}")]);
        options.subjects = Some(Arc::new(Registry(texts)));
        let loaded = load(&["a.yaml".into()], &options);
        assert_eq!(rendered(&loaded), "");
        assert_eq!(loaded.contracts[0].all_fields()[1].0, "to.city");
    }
}

#[test]
fn types_that_double_at_each_level_load_with_few_fields() {
    let levels =
        |level: fn(usize, usize) -> String, between| (0..40).map(|n| level(n + 1, n)).collect::<Vec<_>>().join(between);
    let json = levels(
        |n, m| {
            format!(
                r##""t{n}": {{"type": "object", "properties": {{"a": {{"$ref": "#/$defs/t{m}"}}, "b": {{"$ref": "#/$defs/t{m}"}}}}}}"##
            )
        },
        ",",
    );
    let proto = levels(|n, m| format!("message T{n} {{ T{m} a = 1; T{m} b = 2; }}"), "\n");
    for (name, text) in [
        ("a.json", format!(r##"{{"$ref": "#/$defs/t40", "$defs": {{"t0": {{"type": "string"}}, {json}}}}}"##)),
        ("a.proto", format!("syntax = \"proto3\";\nmessage T0 {{}}\n{proto}")),
    ] {
        let loaded = load_first(&[(name, text.as_str())]);
        assert!((10_000..10_100).contains(&loaded.contracts[0].all_fields().len()), "{name}");
    }
}

#[test]
#[ignore = "needs STIPULE_CORPORA"]
fn each_public_avro_schema_and_proto_file_loads() {
    let mut paths = files_under(&corpus("avro"), ".avsc");
    paths.extend(files_under(&corpus("avro"), "schema.json"));
    paths.extend(files_under(&corpus("datacontract"), ".proto"));
    for path in &paths {
        let loaded = load(std::slice::from_ref(path), &LoadOptions::default());
        assert!(loaded.contracts.len() == 1 || rendered(&loaded).contains("has only an enum"), "{}", rendered(&loaded));
    }
    println!("{} schemas loaded", paths.len());
    assert!(paths.len() > 44);
}
