//! When the messages of a file arrive: with their event times, never going back and never past the clock.

use arrow::array::TimestampMicrosecondArray;
use stipule_decode::Micros;
use stipule_decode::value::time::DAY;
use stipule_source::outlier::{FAR_AHEAD, LOOKAHEAD, is_outlier};

/// A first message that lies this far before all that follow has a wrong time, such as 1970, and starts no clock.
const LONG_AGO: Micros = 365 * DAY;

/// The arrival of each of `len` messages. `times` are the event times of the rows, with the message of each row. A
/// message without a time of its own arrives with the one before it; until there is any, they arrive at the clock.
pub(super) fn arrivals(
    times: Option<(&TimestampMicrosecondArray, &[u32])>,
    len: usize,
    frontier: &mut Option<Micros>,
    clock: Micros,
) -> Vec<Micros> {
    let mut arrivals = Vec::with_capacity(len);
    if let Some((times, messages)) = times {
        for (row, (time, message)) in times.iter().zip(messages).enumerate() {
            let Some(time) = time.filter(|time| frontier.is_none_or(|frontier| *time > frontier)) else { continue };
            if frontier.is_none_or(|frontier| time.saturating_sub(frontier) > FAR_AHEAD) {
                let later = times.slice(row + 1, times.len() - row - 1);
                let following: Vec<_> = later.iter().flatten().take(LOOKAHEAD).collect();
                // With nothing after it to speak for it, a time that the clock has not reached is no reason to move.
                let is_long_ago = following.iter().min().is_some_and(|next| next.saturating_sub(time) > LONG_AGO);
                if is_outlier(time, *frontier, &following)
                    || (is_long_ago && frontier.is_none())
                    || (time > clock && following.is_empty() && frontier.is_some())
                {
                    continue;
                }
            }
            let time = time.min(clock);
            arrivals.resize(*message as usize, frontier.unwrap_or(time));
            *frontier = Some(time);
        }
    }
    arrivals.resize(len, frontier.unwrap_or(clock));
    arrivals
}
