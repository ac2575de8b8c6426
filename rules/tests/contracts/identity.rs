//! What each piece of state is known by. A change to `identity.txt` makes users lose that state when they upgrade.

use stipule_rules::{Counter, Horizon, compile};

use crate::expected::assert_cases;
use crate::read::{load_first, rendered};

fn identities(files: &[(&str, &str)]) -> String {
    let loaded = load_first(files);
    assert!(!loaded.has_errors(), "{}", rendered(&loaded));
    let all: Vec<_> = loaded.contracts.iter().collect();
    let compiled = compile(all[0], &all, Horizon::default());
    let counts = compiled.tallies.iter().map(|tally| format!("{} {}\n", tally.id, tally.identity));
    // The view of a rule is known by the rule's own.
    let views = compiled.views.iter().filter_map(|view| Some((&view.name, view.identity.as_ref()?)));
    let views = views.filter(|(_, identity)| compiled.tallies.iter().all(|tally| tally.identity != **identity));
    counts.chain(views.map(|(name, identity)| format!("{name} {identity}\n"))).collect()
}

#[test]
fn the_identity_of_every_kind_of_state_is_pinned() {
    assert_cases("identity.txt", identities);
}

#[test]
fn what_only_judges_or_tells_is_no_part_of_an_identity() {
    let contract = include_str!("identity.txt").split("--- all.yaml\n").nth(1).unwrap().split("\n===").next().unwrap();
    let edits = [
        ("owner: a", "owner: b"),
        ("version: 1", "version: 2"),
        ("max_null_rate: 5%", "max_null_rate: 6%"),
        ("within: 24 hours", "within: 23 hours"),
        ("grace: 1 minute", "grace: 1 hour"),
        ("format: email", "format: email, pii: true"),
        ("[placed, paid]", "[paid, placed]"),
        ("check: amount > 0", "check: amount>0, severity: info, threshold: 90%"),
        ("avg(amount) > 1", "avg(amount) > 2, min_rows: 5"),
        ("max_psi: 0.2", "max_psi: 0.5"),
        ("title: One", "title: Another"),
        ("min: 1, per", "min: 2, per"),
        ("99.9%", "99%"),
    ];
    for (from, to) in edits {
        assert!(contract.contains(from), "{from}");
        let edited = contract.replace(from, to);
        assert_eq!(identities(&[("all.yaml", &edited)]), identities(&[("all.yaml", contract)]), "{to}");
    }
}

#[test]
fn the_stored_name_of_each_counter_reads_back() {
    let names = ":decoded,:decode,:unreadable,:tombstone,:delete,:invalid,:earlier,:start,:progress,:version 2,:before a,:checked a,:on schedule a,:failed on schedule a";
    for name in names.split(',') {
        assert!(!matches!(Counter::parse(name), Counter::Failed(_) | Counter::Rule(_)), "{name}");
        assert_eq!(Counter::parse(name).to_string(), name);
    }
    assert_eq!(Counter::parse(":sla.latency"), Counter::Failed("sla.latency".into()));
    assert_eq!(Counter::parse("a.range"), Counter::Rule("a.range".into()));
    assert_eq!(
        Counter::owned_by("decode"),
        [
            Counter::Checked("decode".into()),
            Counter::Before("decode".into()),
            Counter::CheckedOnSchedule("decode".into()),
            Counter::FailedOnSchedule("decode".into())
        ]
    );
}
