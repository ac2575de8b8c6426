//! The demo up to its first page. `tests/system` watches a whole round.

use crate::harness::{Folder, until};

#[test]
fn it_runs_anywhere_and_pages_with_blame() {
    let folder = Folder::new();
    let demo = folder.listen(&["demo"]);
    until("a page that names the release", || demo.log().contains("header app_version = 4.2.0").then_some(()));
    // A week of page views takes a debug build a while.
    for messages in [7_000, 14_000, 21_000] {
        let query = format!("SELECT 1 FROM contracts WHERE contract = 'page_views' AND messages > {messages}");
        until("more page views", || demo.rows(&query).get(0).map(drop));
    }
    until("a learned band", || demo.log().contains("[warning] page_views: sla.volume is breached").then_some(()));
    let said = demo.log();
    assert!(
        regex::Regex::new(r"\d+ messages in the last hour; \d+ to \d+ are usual on \w+days at")
            .unwrap()
            .is_match(&said),
        "{said}"
    );
    assert!(said.contains("[critical] orders: price.type is breached"), "{said}");

    let queries: Vec<_> = said.lines().filter_map(|line| line.split_once(" \"SELECT")?.1.strip_suffix('"')).collect();
    let rows: Vec<_> = queries.iter().map(|query| demo.rows(&format!("SELECT{query}")).to_string()).collect();
    assert!(rows.iter().any(|rows| rows.contains("price must be a decimal")), "{rows:?}");
    assert_eq!(demo.terminate(), Some(0));
}
