//! Which files are read.

use std::path::PathBuf;
use std::sync::Arc;

use stipule_rules::{LoadOptions, LoadedFiles, SubjectSchema, Subjects, load};

use super::{contract, load_first, options_for, rendered};

fn names(loaded: &LoadedFiles) -> Vec<&str> {
    loaded.contracts.iter().map(|contract| contract.name.as_str()).collect()
}

fn load_folder(files: &[(&str, &str)]) -> LoadedFiles {
    load(&[PathBuf::from("c")], &options_for(files))
}

#[test]
fn a_folder_gives_its_contracts_in_order_and_nothing_else() {
    let loaded = load_folder(&[
        ("c/z.YML", "name: z\nschema: parts/z.yaml"),
        ("c/parts/z.yaml", "name: part\nschema: [{name: id, type: int}]"),
        ("c/a/two.yaml", "name: a\nschema: []\n---\nname: b\nschema: []\n---\n"),
        ("c/.git/x.yaml", "{"),
        ("c/stipule.yaml", "{"),
        ("c/z.test.yaml", "{"),
        ("c/lines.json", "{\"name\": 1, \"schema\": 2}\n{\"name\": 1}\n{broken"),
        ("c/array.json", "[{\"id\": 1}]"),
        ("c/one.json", "{\"name\": \"Ada\", \"source\": \"web\"}"),
        ("c/README.md", "{"),
        ("c/views.sql", "-- é\ncreate materialized view if not exists \"A b\" as\n  SELECT ';' -- why\n;"),
    ]);
    assert_eq!(rendered(&loaded), "");
    assert_eq!(names(&loaded), ["a", "b", "z"]);
    assert_eq!(loaded.contracts[2].fields[0].name, "id");
    let view = &loaded.views[0];
    assert_eq!((&*view.name, &*view.sql, view.place.line, view.place.column), ("A b", "SELECT ';'", 3, 3));
    assert!(loaded.files.contains(&PathBuf::from("c/parts/z.yaml")));
}

#[test]
fn a_broken_file_harms_no_other_and_a_strange_one_is_named() {
    let loaded = load_folder(&[
        ("c/a.yaml", "name: a\nschema: []"),
        ("c/b.yaml", "name: b\nschema: [{name: x}]"),
        ("c/compose.yaml", "services: {}"),
    ]);
    assert_eq!((names(&loaded), &*loaded.broken[0].name), (vec!["a"], "b"));
    assert!(rendered(&loaded).contains("warning: this is not a contract in any known format, so it is left out"));
    assert!(rendered(&load_folder(&[("c/README.md", "")])).contains("error: no contract was found"));
    assert!(rendered(&load_folder(&[])).contains("error: there is no file or folder `c`"));
}

#[test]
fn two_contracts_share_a_name_only_if_their_versions_differ() {
    for (first, second, count) in [("1.1", "1.10", 2), ("1", "1", 1), ("", "", 1), ("", "2", 1)] {
        let [first, second] = [first, second].map(|version| format!("name: a\nschema: []\nversion: {version}"));
        let loaded = load_folder(&[("c/1.yaml", &first), ("c/2.yaml", &second)]);
        assert_eq!((loaded.contracts.len(), loaded.has_errors()), (count, count == 1), "{first} {second}");
    }
}

#[test]
fn a_config_map_and_a_loop_of_links_are_read_once() {
    use std::os::unix::fs::symlink;
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    std::fs::create_dir(root.join("..2026")).unwrap();
    std::fs::write(root.join("..2026/a.yaml"), "name: a\nschema: []").unwrap();
    symlink("..2026", root.join("..data")).unwrap();
    symlink("..data/a.yaml", root.join("a.yaml")).unwrap();
    symlink(".", root.join("again")).unwrap();
    let loaded = load(&[root.into(), root.join("a.yaml")], &LoadOptions::default());
    assert_eq!((names(&loaded), loaded.files.clone()), (vec!["a"], vec![root.join("a.yaml")]));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "name: é\ndescription: |\n  one\n  two\nschema:\n  - {name: a, type: INT}\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(unit).collect();
    let saved: [Vec<u8>; 4] = [
        format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n")).into(),
        clean.replace('\n', "\r").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for bytes in saved {
        assert_eq!(load_first(&[("a.yaml", &bytes[..])]).contracts, [contract("a.yaml", clean)]);
    }
    let said = rendered(&load_first(&[("a.yaml", &b"name: a\nowner: caf\xe9"[..])]));
    assert!(said.contains("not UTF-8") && said.contains("a.yaml:2:11"), "{said}");
}

#[test]
fn a_subject_gives_the_fields_and_the_contract_adds_to_them() {
    struct Registry;
    impl Subjects for Registry {
        fn schema(
            &self,
            subject: &str,
            version: Option<&str>,
        ) -> Result<SubjectSchema, Box<dyn std::error::Error + Send + Sync>> {
            match (subject, version) {
                ("a-value", Some("3")) => Ok(SubjectSchema::new("name: x\nschema: [{name: s, type: struct<n int>}]")),
                _ => Err("not found".into()),
            }
        }
    }
    let text = "name: a\nschema: {subject: a-value, version: 3}\nfields: [{name: s.n, range: [0, 9]}]";
    let mut options = options_for(&[("a.yaml", text)]);
    options.subjects = Some(Arc::new(Registry));
    let loaded = load(&["a.yaml".into()], &options);
    let expected = "name: a\nschema: [{name: s, type: object, fields: [{name: n, type: int, range: [0, 9]}]}]";
    let mut expected = contract("a.yaml", expected);
    expected.schema_is_registered = true;
    assert_eq!(loaded.contracts, [expected], "{}", rendered(&loaded));
}
