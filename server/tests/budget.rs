use stipule_monitor::status::BurnWindow;

use super::*;

/// Runs a 99.9% objective with a budget of 30 days, a minute at a time, after three clean days. Each stretch is its
/// minutes, and the messages and failures of each. Gives what is told, by the minute and without the objective.
fn told(stretches: &[(usize, u64, u64)]) -> Vec<String> {
    let mut rig = Rig::new(&format!("group_wait: 0\n{PAGER_AND_CHAT}"));
    let objective = rig.objective("sla.validity");
    objective.target = Some(0.999);
    objective.budget = Some(Duration::from_hours(30 * 24));
    let lengths: Vec<_> = objective.burn_alerts().iter().flat_map(|alert| [alert.long, alert.short]).collect();
    let mut totals: Vec<_> = (0..=3 * 1_440).map(|minute| (minute * stretches[0].1, 0)).collect();
    for (messages, failures) in stretches.iter().flat_map(|(minutes, all, failed)| vec![(all, failed); *minutes]) {
        let (checked, failed) = totals[totals.len() - 1];
        totals.push((checked + messages, failed + failures));
        let window = |length: &Duration| {
            let now = totals[totals.len() - 1];
            let then = totals[totals.len() - 1 - length.as_secs() as usize / 60];
            BurnWindow { length: *length, checked: now.0 - then.0, failed: now.1 - then.1 }
        };
        rig.slo_status("sla.validity").burn = lengths.iter().map(window).collect();
        rig.set("sla.validity", if failures * 1_000 > *messages { Status::Breached } else { Status::Ok }).step(60);
    }
    let by_minute = |line: String| {
        let (second, rest) = line.split_once(' ').unwrap();
        format!("{} {}", second.parse::<i64>().unwrap() / 60, rest.trim_end_matches(" sla.validity"))
    };
    rig.told().into_iter().map(by_minute).collect()
}

#[test]
fn a_blip_a_stray_message_and_a_stream_on_its_target_tell_nobody() {
    assert_eq!(told(&[(2, 1_000, 100), (600, 1_000, 0)]), NOTHING);
    assert_eq!(told(&[(4, 1, 1), (600, 1, 0)]), NOTHING);
    assert_eq!(told(&[(5_000, 1_000, 1)]), NOTHING);
}

#[test]
fn a_slow_burn_is_a_warning() {
    // 0.2% for just over half of the three days.
    assert_eq!(told(&[(3_000, 1_000, 2)]), ["2160 chat firing warning"]);
}

#[test]
fn a_fast_burn_pages_and_frees_the_pager_for_the_next() {
    // Half of the messages fail: the hour is past 1.44% in the second minute.
    let told = told(&[(10, 1_000, 500), (90, 1_000, 0), (10, 1_000, 500), (600, 1_000, 0)]);
    let pages = [
        "1 pager firing critical",
        "44 pager resolved warning",
        "100 pager firing critical",
        "144 pager resolved warning",
    ];
    assert_eq!(told, pages);
}
