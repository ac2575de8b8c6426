use arrow::array::StringArray;
use fastrand::Rng;
use serde_json::Value;

use super::{Format, Pattern};
use crate::Limits;

fn search(pattern: &str, value: &str) -> Result<bool, String> {
    let found = Pattern::new(pattern, &Limits::default()).and_then(|pattern| pattern.matches(&vec![value].into()));
    found.map(|found| found.value(0)).map_err(|error| error.to_string())
}

#[test]
fn patterns_have_the_meaning_of_ecma_262() {
    for (pattern, matching, other) in [
        (r"^[A-Z]{3}-\d{5}$", "TOY-00001", "TOY-0000١"),
        (r"^abc$", "abc", "abc\n"),
        (r"b", "abc", "ac"),
        (r"^\w+$", "a_1", "é"),
        (r"^\s$", "\u{feff}", "\u{85}"),
        (r"^.$", "😀", "\u{2028}"),
        (r"^\p{Lu}\p{digit}$", "É৪", "é1"),
        (r"^\ud83d\ude00\u{41}\cJ$", "😀A\n", "😀A"),
        (r"^[\w-.]+\-}$", "a-.-}", "a,-}"),
        (r"^(?=.*\d)(?!.*_).{3,}$", "ab1", "a_1"),
        (r"(?<=\$\d*)5", "$15", "15"),
        (r"^(?<q>['x])?a\k<q>$", "a", "'ax"),
        (r"^(?i:é[^b])c$", "ÉAc", "ÉBc"),
    ] {
        assert_eq!((search(pattern, matching), search(pattern, other)), (Ok(true), Ok(false)), "{pattern}");
    }
}

#[test]
fn bad_and_costly_patterns_are_refused() {
    for (pattern, cause) in [
        ("a(", "not closed"),
        ("a)", "closes no group"),
        ("[z-a]", "out of order"),
        ("a**", "nothing to repeat"),
        ("(?i)a", "(?i:abc)"),
        (r"\Aa", "`^`"),
        (r"(a)\2", "no group 2"),
        (&"(".repeat(100_000), "nest"),
        ("((a{1000}){1000}){1000}", "pattern_bytes"),
        ("^(?=(a+)+$)", "pattern_steps"),
    ] {
        let error = search(pattern, &format!("{}!", "a".repeat(50))).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(search("^(a+)+$", &format!("{}!", "a".repeat(5_000))), Ok(false));
}

#[test]
fn null_stays_null() {
    let values = StringArray::from(vec![Some("a@b"), None, Some("b")]);
    let expected = vec![Some(true), None, Some(false)].into();
    assert_eq!(Pattern::new("a", &Limits::default()).unwrap().matches(&values).unwrap(), expected);
    assert_eq!(Format::Email.matches(&values), expected);
}

fn random_pattern(rng: &mut Rng, depth: usize) -> String {
    let mut pattern = String::new();
    for _ in 0..rng.usize(1..4) {
        let opener = rng.choice(["(", "(", "(?:", "(?=", "(?!", "(?<=", "(?<!"]).unwrap();
        let (atom, repeatable) = match rng.u8(..if depth < 2 { 10 } else { 7 }) {
            0 => (rng.choice(["^", "$", r"\b", r"\B", "|"]).unwrap().to_owned(), false),
            1..7 => {
                (rng.choice(["a", "b", "é", ".", r"\d", r"\W", r"\s", "[^a]", "[a-b1]", r"\1"]).unwrap().into(), true)
            }
            _ => (format!("{opener}{})", random_pattern(rng, depth + 1)), matches!(opener, "(" | "(?:")),
        };
        pattern += &atom;
        if repeatable {
            pattern += rng.choice(["", "", "", "*", "+", "?", "*?", "{2}", "{1,2}?"]).unwrap();
        }
    }
    pattern
}

#[test]
fn patterns_agree_with_regress() {
    let rng = &mut Rng::with_seed(1);
    let letters = ['a', 'a', 'b', '1', ' ', '\n', 'é', '😀'];
    let values: Vec<String> = (0..60).map(|i| (0..i % 6).filter_map(|_| rng.choice(letters)).collect()).collect();
    let column = StringArray::from(values.clone());
    let mut compared = 0;
    for round in 0..1_000 {
        let pattern = random_pattern(rng, 0);
        let pattern = if round % 2 == 0 { format!("^{pattern}$") } else { pattern };
        let ours = Pattern::new(&pattern, &Limits::default());
        let theirs = regress::Regex::with_flags(&pattern, "u");
        assert_eq!(ours.is_ok(), theirs.is_ok(), "{pattern}");
        if let (Ok(ours), Ok(theirs)) = (ours, theirs) {
            compared += 1;
            for (value, matched) in values.iter().zip(&ours.matches(&column).unwrap()) {
                assert_eq!(matched, Some(theirs.find(value).is_some()), "{pattern} on {value:?}");
            }
        }
    }
    assert!(compared > 700);
}

#[test]
fn formats() {
    let long_local = format!("{}@example.org", "a".repeat(65));
    for (name, valid, invalid) in [
        ("email", &["a.b+c@x-y.org", "\"a b\"@[IPv6:::1]"][..], &["a..b@x.org", "a@x-.org", "a.org", &long_local][..]),
        ("uuid", &["123e4567-E89B-12d3-a456-426614174000"], &["123e4567-e89b-12d3-a456-42661417400g", "guest"]),
        ("ulid", &["01ARZ3NDEKTSV4RRFFQ69G5FAV"], &["81ARZ3NDEKTSV4RRFFQ69G5FAV", "01ARZ3NDEKTSV4RRFFQ69G5FAU"]),
        ("uri", &["https://example.org/a?b#c"], &["/a", "https://example.org/a b"]),
        ("uri-reference", &["/a", ""], &["\\a"]),
        ("hostname", &["a-1.example.org"], &["a_b", "a.", ""]),
        ("ip", &["10.0.0.1", "::1"], &["10.0.0.01", ":::"]),
        ("date", &["2024-02-29"], &["2026-02-29"]),
        ("time", &["10:00:00.5+01:00"], &["10:00:00", "10:00Z", "10:00+01:00", "10:00:00+01"]),
        ("date-time", &["2026-03-01t10:00:00z"], &["2026-03-01 10:00:00Z", "2026-03-01"]),
        ("duration", &["P1Y2M3DT4H", "P2W", "PT5S"], &["P", "P1Y2D", "PT", "P1", "Pé"]),
    ] {
        let format = Format::named(name).unwrap();
        assert_eq!(format.matches(&valid.to_vec().into()), vec![true; valid.len()].into(), "{name}");
        assert_eq!(format.matches(&invalid.to_vec().into()), vec![false; invalid.len()].into(), "{name}");
    }
}

#[test]
#[ignore = "reads the JSON Schema test suite from the folder in STIPULE_CORPORA"]
fn formats_and_patterns_pass_the_json_schema_suite() {
    let suite = format!("{}/json-schema-test-suite/tests/draft2020-12", std::env::var("STIPULE_CORPORA").unwrap());
    let folders = ["", "optional", "optional/format"].map(|folder| std::fs::read_dir(format!("{suite}/{folder}")));
    let mut judged = 0;
    let mut wrong = Vec::new();
    for file in folders.into_iter().flat_map(Result::unwrap).map(|entry| entry.unwrap().path()) {
        let Ok(text) = std::fs::read(&file) else { continue };
        for group in serde_json::from_slice::<Vec<Value>>(&text).unwrap() {
            let asserts_formats = file.parent().is_some_and(|folder| folder.ends_with("format"));
            let format = group["schema"]["format"].as_str().and_then(Format::named).filter(|_| asserts_formats);
            for test in group["tests"].as_array().unwrap() {
                let verdict = match (test["data"].as_str(), format, group["schema"]["pattern"].as_str()) {
                    (Some(value), Some(format), _) => format.matches(&vec![value].into()).value(0),
                    (Some(value), _, Some(pattern)) => search(pattern, value).unwrap(),
                    _ => continue,
                };
                judged += 1;
                wrong.extend((test["valid"] != verdict).then(|| format!("{} {}", group["schema"], test["data"])));
            }
        }
    }
    assert!(judged > 400 && wrong.is_empty(), "of {judged}: {wrong:#?}");
}
