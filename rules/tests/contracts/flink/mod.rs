//! Jobs for Apache Flink, as text. `tests/flink` runs them.

use stipule_rules::{FlinkJob, Mistake};

use crate::expected::assert_cases;
use crate::read::{load_first, rendered};

fn job(files: &[(&str, &str)]) -> Result<FlinkJob, Vec<Mistake>> {
    let loaded = load_first(files);
    assert!(!loaded.has_errors(), "{}", rendered(&loaded));
    FlinkJob::new(&loaded.contracts[0], "stipule.")
}

#[test]
fn a_job_is_written_or_all_that_stands_in_its_way_is_named() {
    assert_cases("flink/jobs.txt", |files| match job(files) {
        Ok(job) => {
            let written = job.write("kafka:9092");
            written.left_out.iter().fold(written.text, |text, line| format!("{text}left out: {line}\n"))
        }
        Err(refusals) => {
            refusals.iter().map(|refusal| format!("{}: {}\n", refusal.place.line, refusal.message)).collect()
        }
    });
}

#[test]
fn an_objective_that_is_skipped_is_listed_as_left_out() {
    let contract = "name: a\nschema: [{name: l, type: array, items: {type: int, max_null_rate: 1%}}]";
    let left_out = job(&[("a.yaml", contract)]).unwrap().write("kafka:9092").left_out;
    assert!(matches!(&left_out[..], [only] if only.contains("null_rate: ")), "{left_out:?}");
}

#[test]
fn a_users_text_stays_within_the_plan_and_reads_back_as_itself() {
    let text = "'; DROP TABLE messages; --- /* `é😀` $topic$ \\";
    let contract = serde_json::json!({"name": "a", "schema": [{"name": text, "type": "string", "enum": [text]}]});
    let script = job(&[("a.yaml", &contract.to_string())]).unwrap().write("kafka:9092").text;
    let (before, rest) = script.split_once("stipule.plan' = '").unwrap();
    let (plan, after) = rest.split_once('\'').unwrap();
    assert!(!before.contains("DROP") && !after.contains("DROP"));
    assert!(plan.is_ascii() && [";", "--", "/*", "`"].iter().all(|sign| !plan.contains(sign)), "{plan}");
    assert_eq!(serde_json::from_str::<serde_json::Value>(plan).unwrap()["fields"][0]["name"], text);
}

#[test]
fn the_fingerprint_follows_what_the_job_does_and_nothing_else() {
    let contract =
        "name: a\nschema: [{name: id, type: int, range: [1, 9], unique: true}]\nsla: {validity: 99%}\nowner: x";
    let fingerprint = |text: &str| job(&[("a.yaml", text)]).unwrap().fingerprint().to_owned();
    let edits = [
        ("[1, 9]", "[1, 8]", true),
        ("type: int", "type: int, pii: true", true),
        ("unique: true", "unique: {within: 2 hours}", true),
        ("validity", "uniqueness", true),
        ("99%", "95%", false),
        ("owner: x", "overrides: {id.range: {severity: info}}", false),
    ];
    for (old, new, differs) in edits {
        assert_eq!(fingerprint(&contract.replace(old, new)) != fingerprint(contract), differs, "{new}");
    }
}
