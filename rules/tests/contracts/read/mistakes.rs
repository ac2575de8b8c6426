//! What is refused, and how that is told.

use super::{load_first, rendered, sections};

#[test]
fn each_marked_line_and_no_other_has_its_mistake() {
    let mut faults = Vec::new();
    for (name, text) in sections(include_str!("mistakes.txt")) {
        let loaded = load_first(&[(name, text)]);
        let mut found: Vec<_> = loaded.mistakes.iter().collect();
        let mut marked = 0;
        for (index, line) in text.lines().enumerate() {
            let Some(expected) = line.strip_prefix("#^ ").or(line.strip_prefix("--^ ")) else {
                marked = index + 1;
                continue;
            };
            let says = |mistake: &stipule_rules::Mistake| {
                mistake.hint.as_ref().is_some_and(|hint| format!("{}: {hint}", mistake.message).contains(expected))
            };
            match found.iter().position(|mistake| mistake.place.line == marked && says(mistake)) {
                Some(at) => drop(found.remove(at)),
                None => faults.push(format!("{name}:{marked} lacks: {expected}")),
            }
        }
        faults.extend(found.iter().map(|mistake| format!("unexpected {mistake}")));
        assert!(loaded.contracts.is_empty(), "{name} loaded");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_mistake_shows_its_line_and_cannot_drive_the_terminal() {
    let loaded = load_first(&[("a.yaml", "name: a\nschema:\n  - {name: 大阪, \"nul\\e[2J\": 1, type: int}\n")]);
    let expected = "error: unknown key `nul\\u{1b}[2J` in a field
 --> a.yaml:3:16
  |
3 |   - {name: 大阪, \"nul\\e[2J\": 1, type: int}
  |                  ^
  |
  = hint: expected one of: name, type,";
    assert!(rendered(&loaded).starts_with(expected), "{}", rendered(&loaded));
    assert_eq!(loaded.broken[0].fields[0].name, "大阪");
}

#[test]
fn a_mistake_keeps_its_column_whatever_stands_before_it() {
    let long = "x".repeat(300);
    for (before, shows_line) in [("\t", true), ("\u{202e}", false), (long.as_str(), false)] {
        let text = format!("{{description: '{before}', nmae: a, name: a, schema: [], owner: '\u{2066}'}}");
        let said = rendered(&load_first(&[("a.yaml", text.as_str())]));
        assert!(said.contains(&format!("--> a.yaml:1:{}\n", before.chars().count() + 19)), "{said}");
        assert_eq!(said.contains("owner: '\\u{2066}'"), shows_line, "{said}");
        assert!(!said.contains(['\t', '\u{202e}', '\u{2066}']), "{said}");
    }
}

#[test]
fn a_webhook_address_is_refused_without_being_shown() {
    let said = rendered(&load_first(&[("a.yaml", "name: a\nschema: []\noncall: https://example.org/s3cret")]));
    assert!(said.contains("a.yaml:3:9") && !said.contains("s3cret"), "{said}");
}

#[test]
fn what_would_exhaust_memory_or_the_stack_is_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let field = |keys: String| format!("name: a\nschema: [{{name: b, {keys}}}]");
    let chain: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let cases = [
        (format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>()), "more than 500000 values"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(200)), "repeat more than"),
        (format!("a0: &a0 x\n{chain}"), "128 levels"),
        ("- ".repeat(100_000), "128 levels"),
        ("[".repeat(100_000), "128 levels"),
        (
            field(format!(
                "type: object, fields: [{{name: {}, type: object, fields: [&f {{name: c, type: int}}{}]}}]",
                "x".repeat(1 << 20),
                ", *f".repeat(99)
            )),
            "paths",
        ),
        ((0..501).map(|n| format!("checks for t{n}: []\n")).collect(), "more than 500 sections"),
        ("a: &a [*a]".into(), "inside what it refers to"),
        ("#".repeat(5 << 20), "larger than 4194304 bytes"),
        (field(format!("type: 'int{}'", "[]".repeat(50_000))), "nested too deeply"),
        (field(format!("type: string, pattern: '{}{}'", "(".repeat(8_000), ")".repeat(8_000))), "pattern"),
        (field(format!("type: string, pattern: '{}'", "a".repeat(20_000))), "longer than 16384 bytes"),
        (field("type: int, range: [1e999999999, null]".into()), "expected a value of the type `int`"),
    ];
    for (text, expected) in cases {
        let said = rendered(&load_first(&[("a.yaml", text.as_str())]));
        assert!(said.contains(expected), "{expected}: {said}");
    }
}
