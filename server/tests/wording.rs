use super::*;

#[test]
fn a_page_says_what_to_do_and_values_stay_on_their_line() {
    let mut rig = Rig::new("external_url: https://stipule.example.org/");
    rig.contract().runbook = Some("https://wiki.example.org/orders".into());
    rig.objective("amount.type").promise = "every amount is a double".into();
    let slo_status = rig.slo_status("amount.type");
    slo_status.value = Some(0.999_999);
    slo_status.reason = Some("1 of 1,000,000 messages failed".into());
    rig.facts.examples.push(Violation {
        rule: "amount.type".into(),
        observed: Some("5\n\u{1b}[2J\u{202e}".into()),
        message: "expected a number".into(),
        kafka_partition: Some(2),
        kafka_offset: Some(18_300),
        ..Violation::default()
    });
    rig.facts.blame.push(Cause {
        symptom: Symptom::Violations,
        dimension: Dimension::Header,
        name: Some("app_version".into()),
        value: Some("4.2.0".into()),
        failing_share: 0.98,
        passing_share: 0.03,
        against_earlier: false,
        is_tentative: false,
        kafka_partition: 2,
        kafka_offset: 18_211,
        is_first: true,
    });
    rig.set("amount.type", Status::Breached).run(11);
    let expected = r"[critical] orders: amount.type is breached: 1 of 1,000,000 messages failed
  amount.type (critical, incident 1)
    Problem    1 of 1,000,000 messages failed
    Promise    every amount is a double
    Value      99.9999% (target 100%)
    Since      2026-03-01 10:00:00 UTC
    Blame      98% of failing messages have header app_version = 4.2.0, against 3% of passing ones; first at partition 2, offset 18,211
    Example    partition 2, offset 18,300: expected a number (got 5\n\u{1b}[2J\u{202e})
    Runbook    https://wiki.example.org/orders
    Link       https://stipule.example.org/#/incidents/1
";
    assert_eq!(rig.made[0].to_string(), expected);
}

#[test]
fn patterns_match_whole_names() {
    let cases = [
        ("a", "ab", false),
        ("a*", "a", true),
        ("*", "", true),
        ("a*a", "a", false),
        ("a*b*c", "axbxc", true),
        ("a*b*b", "ab", false),
    ];
    for (pattern, name, expected) in cases {
        assert_eq!(text::matches(pattern, name), expected, "{pattern} {name}");
    }
}
