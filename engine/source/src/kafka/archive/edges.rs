//! The offset at which each slot of time starts in each partition, as the broker's index of times has it.

use std::ops::Range;

use stipule_decode::Micros;

use super::ask::{Answer, Question};
use super::extract::Stretch;
use super::holding::TopicError;
use super::slots::{DAY, Slots};
use crate::kafka::position::PartitionName;
use crate::outlier::FAR_AHEAD;

/// For each partition: the offset at the start of each slot, and at the end of the last.
pub(super) struct Edges(Vec<Vec<i64>>);

impl Edges {
    /// Gives none if a timestamp lies in the future, since the broker then gives its offset for every time up to it.
    ///
    /// Each day of each partition is walked beside the others. An answer tells when the next message came, so the empty
    /// slots before that need no question.
    pub fn look_up(
        partitions: &[(PartitionName, Range<i64>)],
        slots: &Slots,
        now: Micros,
        ask: impl Fn(&[Question]) -> Vec<Answer>,
    ) -> Result<Option<Self>, TopicError> {
        let count = slots.counts.len() + 1;
        let per_day = (DAY / slots.length) as usize;
        let mut edges: Vec<_> = partitions.iter().map(|(_, offsets)| vec![offsets.end; count]).collect();
        let mut walks = Vec::new();
        for first in (0..count).step_by(per_day) {
            let busy = (0..partitions.len()).filter(|place| !partitions[*place].1.is_empty());
            walks.extend(busy.map(|place| (place, first..count.min(first + per_day))));
        }
        while !walks.is_empty() {
            let question =
                |(place, left): &(usize, Range<usize>)| (partitions[*place].0.clone(), slots.start_of(left.start));
            let answers = ask(&walks.iter().map(question).collect::<Vec<_>>());
            for ((place, left), answer) in walks.iter_mut().zip(answers) {
                let Some(found) = answer? else {
                    left.start = left.end;
                    continue;
                };
                if found.timestamp > now + FAR_AHEAD {
                    return Ok(None);
                }
                let own_slot = ((found.timestamp - slots.from) / slots.length).max(0) as usize;
                let next = (own_slot + 1).clamp(left.start + 1, left.end);
                let offsets = &partitions[*place].1;
                edges[*place][left.start..next].fill(found.offset.clamp(offsets.start, offsets.end));
                left.start = next;
            }
            walks.retain(|(_, left)| !left.is_empty());
        }
        // Retention may have moved a partition's start meanwhile.
        for edges in &mut edges {
            edges.sort_unstable();
        }
        Ok(Some(Self(edges)))
    }

    /// Gives each slot its number of offsets.
    pub fn count(&self, slots: &mut Slots) {
        for edges in &self.0 {
            for (count, ends) in slots.counts.iter_mut().zip(edges.windows(2)) {
                *count += ends[1].abs_diff(ends[0]);
            }
        }
    }

    /// The offsets of a partition in some slots.
    pub fn within(&self, partition: usize, slots: Range<usize>) -> Range<i64> {
        let edges = &self.0[partition];
        edges[slots.start.min(edges.len() - 1)]..edges[slots.end.min(edges.len() - 1)]
    }

    /// For each partition its stretches, each with its hour. Every hour has one, at a place that differs from hour to
    /// hour, in a partition that is chosen in proportion to its offsets.
    pub fn stretches(&self, slots: &Slots, messages: u64, bytes: usize) -> Vec<Vec<(usize, Stretch)>> {
        const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
        let per_hour = slots.per_hour();
        let mut all = vec![Vec::new(); self.0.len()];
        for hour in 0..slots.hours.len() {
            let offsets = |partition| self.within(partition, hour * per_hour..(hour + 1) * per_hour);
            let lengths = (0..self.0.len()).map(offsets).map(|offsets| offsets.end - offsets.start);
            let mut place = (lengths.clone().sum::<i64>() as f64 * (hour as f64 * GOLDEN_RATIO).fract()) as i64;
            for (partition, length) in lengths.enumerate() {
                if place < length {
                    let Range { start, end } = offsets(partition);
                    let first = (start + place).min(end - messages as i64).max(start);
                    all[partition].push((hour, Stretch::new(first..end, messages, bytes)));
                    break;
                }
                place -= length;
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::super::ask::Found;
    use super::super::slots::HOUR;
    use super::*;

    /// The counts of a week of one partition with these timestamps, and how many questions they took.
    fn counted(times: &[Micros]) -> Option<(Vec<u64>, usize)> {
        let mut slots = Slots::new(0, 7 * DAY, HOUR / 12);
        let asked = Cell::new(0);
        let answer = |(_, time): &Question| {
            asked.set(asked.get() + 1);
            let offset = times.iter().position(|own| own >= time);
            Ok(offset.map(|offset| Found { offset: offset as i64, timestamp: times[offset] }))
        };
        let partitions = [(("t".into(), 0), 0..times.len() as i64)];
        let edges = Edges::look_up(&partitions, &slots, 7 * DAY, |questions| questions.iter().map(answer).collect());
        edges.unwrap()?.count(&mut slots);
        Some((slots.counts, asked.get()))
    }

    #[test]
    fn offsets_by_time_give_the_count_of_each_slot_and_empty_slots_cost_nothing() {
        let times = [0, 1, HOUR / 12, DAY - 1, DAY, DAY, 5 * DAY + HOUR, 7 * DAY];
        let (counts, questions) = counted(&times).unwrap();
        let busy: Vec<_> = counts.into_iter().enumerate().filter(|(_, count)| *count > 0).collect();
        assert_eq!(busy, [(0, 2), (1, 1), (287, 1), (288, 2), (1_452, 1)]);
        assert_eq!(questions, 12);
        assert_eq!(counted(&[0, 900 * DAY, DAY]), None);
    }
}
