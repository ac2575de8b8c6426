//! Tells a time that is wrong from one that has moved on.

use stipule_decode::Micros;

/// How far past its neighbours a time may lie and still be believed.
pub const FAR_AHEAD: Micros = 3_600 * 1_000_000;
/// How many of the following messages a time is compared with.
pub const LOOKAHEAD: usize = 7;

/// Whether `time` is more than an hour past both the frontier and most of the next few messages, so that a frontier
/// must not follow it. After a real gap the messages that follow are as late, and with none to follow it is believed.
pub fn is_outlier(time: Micros, frontier: Option<Micros>, following: &[Micros]) -> bool {
    let is_far_past = |other: Micros| time.saturating_sub(other) > FAR_AHEAD;
    if !frontier.is_none_or(is_far_past) {
        return false;
    }
    let next = &following[..following.len().min(LOOKAHEAD)];
    next.iter().filter(|&&other| is_far_past(other)).count() * 2 > next.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_is_far_past_the_frontier_and_most_of_what_follows() {
        type Case = (&'static str, i64, Option<i64>, &'static [i64], bool);
        let cases: &[Case] = &[
            ("in step", 10, Some(9), &[11, 12], false),
            ("one wrong clock", 500, Some(9), &[10, 11, 12], true),
            ("the first message", 500, None, &[10, 11, 12], true),
            ("two wrong clocks in a row", 500, Some(9), &[500, 11, 12], true),
            ("a real gap", 500, Some(9), &[501, 502, 503], false),
            ("a real gap, then a late message", 500, Some(9), &[8, 502, 503], false),
            ("a tie", 500, Some(9), &[8, 502], false),
            ("late messages after a timely one", 500, Some(499), &[1, 2, 3], false),
            ("exactly an hour", 69, Some(9), &[9, 9], false),
            ("nothing follows", 500, Some(9), &[], false),
            ("only the next few count", 500, Some(9), &[500, 500, 500, 500, 1, 1, 1, 1, 1, 1], false),
        ];
        let micros = |minutes: i64| minutes * 60_000_000;
        for &(name, time, frontier, following, expected) in cases {
            let following: Vec<_> = following.iter().copied().map(micros).collect();
            assert_eq!(is_outlier(micros(time), frontier.map(micros), &following), expected, "{name}");
        }
        assert!(is_outlier(Micros::MAX, Some(Micros::MIN), &[Micros::MIN]));
    }
}
