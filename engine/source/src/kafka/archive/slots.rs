//! The messages of each slot of time, from what was read and from offsets. It does no I/O.
//!
//! Offsets are not messages: transaction markers and aborted messages have them too. And what is read is not all that
//! came: retention and compaction remove messages. A count that may be wrong for those reasons is corrected or left out.

use stipule_decode::Micros;

pub(super) const HOUR: Micros = 3_600_000_000;
pub(super) const DAY: Micros = 24 * HOUR;
/// A partition that starts later than the others shortens the past only if it lacks more than both of these.
const NEGLIGIBLE_MESSAGES: f64 = 10.0;
const NEGLIGIBLE_SHARE: f64 = 0.01;
/// With a marker after each message, this share of the offsets are messages.
const SHARE_WITH_MARKERS: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Compaction {
    Off,
    /// The client may not see the topic's settings.
    Unknown,
    On,
}

/// What was read of one hour.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Hour {
    pub messages: u64,
    /// The offsets that those lay in.
    pub offsets: u64,
    /// Those whose timestamps show that the broker's offsets by time are wrong here.
    pub misplaced: u64,
}

/// What is left of one partition within the past.
#[derive(Clone, Copy, Debug)]
pub(super) struct Remainder {
    pub first_at: Micros,
    pub offsets: u64,
    /// How many offsets were removed just before those.
    pub removed: u64,
}

pub(super) struct Slots {
    pub from: Micros,
    pub length: Micros,
    pub counts: Vec<u64>,
    /// Counted from `from`.
    pub hours: Vec<Hour>,
}

impl Hour {
    fn density(&self) -> Option<f64> {
        (self.offsets > 0).then(|| self.messages as f64 / self.offsets as f64)
    }
}

impl Slots {
    /// `length` divides an hour.
    pub fn new(from: Micros, until: Micros, length: Micros) -> Self {
        let count = ((until - from) / length).max(0) as usize;
        let hours = vec![Hour::default(); count.div_ceil((HOUR / length) as usize)];
        Self { from, length, counts: vec![0; count], hours }
    }

    pub fn per_hour(&self) -> usize {
        (HOUR / self.length) as usize
    }

    pub fn start_of(&self, slot: usize) -> Micros {
        self.from + slot as Micros * self.length
    }

    /// Counts a message that lies `offsets` after the one before it.
    pub fn add(&mut self, arrival: Micros, offsets: u64) {
        let slot = usize::try_from(arrival.saturating_sub(self.from).div_euclid(self.length));
        if let Some(slot) = slot.ok().filter(|slot| *slot < self.counts.len()) {
            self.counts[slot] += 1;
            let hour = slot / self.per_hour();
            self.hours[hour].messages += 1;
            self.hours[hour].offsets += offsets;
        }
    }

    /// Turns counts of offsets into counts of messages, by what was read of each hour and the two beside it.
    pub fn discount_markers(&mut self) {
        let per_hour = self.per_hour();
        for (hour, counts) in self.counts.chunks_mut(per_hour).enumerate() {
            let near = self.hours.iter().take(hour + 2).skip(hour.saturating_sub(1));
            let mut densities: Vec<_> = near.filter_map(Hour::density).collect();
            densities.sort_by(f64::total_cmp);
            let density = densities.get(densities.len() / 2).copied().unwrap_or(1.0);
            for count in counts {
                *count = (*count as f64 * density).round() as u64;
            }
        }
    }

    /// The first slot from which on all can be believed.
    pub fn first_whole(&self, remainders: &[Remainder], compaction: Compaction, now: Micros) -> usize {
        let densest = self.hours.iter().filter_map(Hour::density).fold(SHARE_WITH_MARKERS, f64::max);
        let least_density = match compaction {
            Compaction::Off => 0.0,
            Compaction::Unknown => 0.8 * SHARE_WITH_MARKERS,
            Compaction::On => 0.9 * densest,
        };
        let is_wrong =
            |hour: &Hour| hour.density().is_some_and(|it| it < least_density) || 2 * hour.misplaced > hour.messages;
        let after_wrong = self.hours.iter().rposition(is_wrong).map_or(0, |hour| (hour + 1) * self.per_hour());
        let after_removed = removed_until(remainders, now).map_or(0, |at| (at - self.from).div_euclid(self.length) + 1);
        after_wrong.max(after_removed.max(0) as usize).min(self.counts.len())
    }
}

/// The time up to which retention has removed messages that matter.
fn removed_until(remainders: &[Remainder], now: Micros) -> Option<Micros> {
    let earliest = remainders.iter().map(|remainder| remainder.first_at).min()?;
    let total: f64 = remainders.iter().map(|remainder| remainder.offsets as f64).sum();
    let matters = |remainder: &&Remainder| {
        let rate = remainder.offsets as f64 / (now - remainder.first_at).max(DAY) as f64;
        let lacking = (rate * (remainder.first_at - earliest) as f64).min(remainder.removed as f64);
        remainder.first_at == earliest || lacking > NEGLIGIBLE_MESSAGES.max(NEGLIGIBLE_SHARE * total)
    };
    remainders.iter().filter(|it| it.removed > 0).filter(matters).map(|remainder| remainder.first_at).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOT: Micros = HOUR / 12;

    #[test]
    fn the_past_starts_after_the_last_partition_that_lacks_messages() {
        let slots = Slots::new(0, 7 * DAY, SLOT);
        let first = |remainders: &[(Micros, u64, u64)]| {
            let remainder = |&(first_at, offsets, removed)| Remainder { first_at, offsets, removed };
            slots.first_whole(&remainders.iter().map(remainder).collect::<Vec<_>>(), Compaction::Off, 7 * DAY)
        };
        assert_eq!(first(&[(DAY + 1, 9_000, 0)]), 0, "nothing was removed");
        assert_eq!(first(&[(DAY + 1, 9_000, 50)]), 289, "the first slot is cut short");
        assert_eq!(first(&[(DAY, 9_000, 900), (3 * DAY, 6_000, 4_000)]), 865, "one partition starts later");
        assert_eq!(first(&[(DAY, 9_000, 900), (3 * DAY, 6_000, 0)]), 289, "one partition was added later");
        assert_eq!(first(&[(DAY, 9_000, 900), (7 * DAY - 1, 2, 30)]), 289, "one partition is nearly idle");
    }

    #[test]
    fn hours_that_compaction_has_thinned_are_left_out_and_markers_are_not_counted() {
        let mut slots = Slots::new(0, 4 * HOUR, SLOT);
        slots.counts.fill(100);
        slots.hours = [10, 45, 80, 80].map(|messages| Hour { messages, offsets: 100, misplaced: 0 }).into();
        let first = |compaction| slots.first_whole(&[], compaction, 4 * HOUR);
        assert_eq!([Compaction::Off, Compaction::Unknown, Compaction::On].map(first), [0, 12, 24]);
        slots.discount_markers();
        assert_eq!([slots.counts[12], slots.counts[24], slots.counts[47]], [45, 80, 80]);
    }
}
