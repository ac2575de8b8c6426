use Severity::{Critical, Info, Warning};

use super::*;

const CONFIG: &str = r##"
receivers:
  - {name: pager, pagerduty: {routing_key: k}}
  - {name: chat, slack: {url: "http://127.0.0.1/"}}
  - {name: orders-pager, pagerduty: {routing_key: k}}
  - {name: orders-chat, slack: {url: "http://127.0.0.1/"}}
  - {name: search, slack: {url: "http://127.0.0.1/"}}
  - {name: audit, webhook: {url: "http://127.0.0.1/"}}
  - {name: finance, email: {host: localhost, from: a@example.org, to: b@example.org}}
routes:
  - {contract: "test_*", to: []}
  - {owner: [legal, risk], to: audit, continue: true}
  - {oncall: "@orders", to: [orders-pager, orders-chat]}
  - {owner: risk, severity: warning, to: orders-pager}
  - {notify: "#finance-*", to: finance}
"##;

fn contract(name: &str, owner: &str, oncall: &str) -> Contract {
    let mut contract = Contract::default();
    let stated = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    contract.name = name.to_owned();
    contract.owner = stated(owner);
    contract.oncall = stated(oncall);
    contract
}

#[test]
fn routes_pick_receivers() {
    let router = config(CONFIG).router();
    let cases = [
        ("orders", "", "@Orders", Critical, "orders-pager"),
        ("orders", "", "orders", Warning, "orders-chat"),
        ("test_orders", "", "@orders", Critical, ""),
        ("orders", "legal", "@orders", Critical, "orders-pager audit"),
        ("loans", "risk", "", Warning, "orders-pager audit"),
        ("clicks", "", "@search", Critical, "search"),
        ("clicks", "", "@nobody", Critical, "pager"),
        ("clicks", "", "", Info, "chat"),
        ("clicks", "", "https://example.org/hook", Warning, "chat"),
    ];
    for (name, owner, oncall, severity, expected) in cases {
        assert_eq!(router.of_oncall(&contract(name, owner, oncall), severity).join(" "), expected, "{name} {oncall}");
    }
    for (handle, expected) in [("#finance-data", "finance"), ("#search", "search"), ("#nobody", "")] {
        assert_eq!(router.of_consumer(&contract("orders", "", "@orders"), handle, Critical).join(" "), expected);
    }
}

#[test]
fn teams_is_a_chat() {
    let teams = "receivers:\n- {name: teams, teams: {url: 'http://127.0.0.1/'}}\n";
    let orders = contract("orders", "", "");
    let alone = config(teams).router();
    assert_eq!(alone.of_oncall(&orders, Critical), ["teams"]);
    let with_pager = config(&format!("{teams}- {{name: pager, pagerduty: {{routing_key: k}}}}")).router();
    assert_eq!(with_pager.of_oncall(&orders, Critical), ["pager"]);
    assert_eq!(with_pager.of_oncall(&orders, Warning), ["teams"]);
}

#[test]
fn receivers_from_the_command_line_hear_everything() {
    let mut config = config(CONFIG);
    config
        .add_receivers(&["http://127.0.0.1:1".into()], &["http://127.0.0.1:2".into(), "http://127.0.0.1:3".into()])
        .unwrap();
    let router = config.router();
    let orders = contract("orders", "", "@orders");
    assert_eq!(router.of_oncall(&orders, Critical), ["orders-pager", "alertmanager", "webhook", "webhook-2"]);
    assert_eq!(router.of_consumer(&orders, "#nobody", Critical), ["webhook", "webhook-2"]);
}

#[test]
fn an_outage_that_no_route_foresees_still_reaches_someone() {
    let router = config(&format!("{PAGER_AND_CHAT}routes: [{{oncall: a, to: [chat, pager]}}]")).router();
    assert_eq!(router.of_oncall(&contract("", "", ""), Critical), ["pager"]);
}
