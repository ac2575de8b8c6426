//! Reads the past on a virtual clock: the messages of all sources in the order of their arrival, a step at a time.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use stipule_decode::Micros;
use stipule_source::{Source, SourceError};

use super::pipeline::Step;
use crate::graph::intake::{Batch, Intake, OpenedBatch};
use crate::graph::program::Frontiers;

/// A stride ends where reading stands once this many messages wait for it.
const STRIDE_MESSAGES: usize = 50_000;

/// When a virtual clock is to stop next.
pub struct NextStop {
    /// At the next arrival within these times.
    pub within: RangeInclusive<Micros>,
    /// Or not before this time, if no message up to then has a finding or gives a row to a watched view.
    pub stride_to: Micros,
}

/// Messages of one batch whose arrivals never go back, and which have not been handed on.
struct WaitingRun {
    opened: Arc<OpenedBatch>,
    range: Range<usize>,
}

impl WaitingRun {
    fn first_arrival(&self) -> Micros {
        self.opened.arrivals()[self.range.start]
    }
}

/// An input, and how far each of the streams that read it has been read.
struct ReplayedSource<'a> {
    source: &'a mut dyn Source,
    frontiers: std::collections::HashMap<Arc<str>, Micros>,
}

impl ReplayedSource<'_> {
    fn frontier(&self) -> Micros {
        self.frontiers.values().copied().min().unwrap_or(Micros::MIN)
    }
}

impl Intake {
    /// Calls `sink` with the clock, from the first arrival to the last, and with the messages that arrived up to then.
    pub fn replay(
        &self,
        sources: &mut [Box<dyn Source>],
        sink: &mut dyn FnMut(Micros, Step) -> NextStop,
    ) -> Result<(), SourceError> {
        let mut inputs: Vec<_> = sources
            .iter_mut()
            .map(|source| ReplayedSource { source: &mut **source, frontiers: Default::default() })
            .collect();
        let mut held = Vec::<WaitingRun>::new();
        let mut last = None;
        let mut stop = NextStop { within: Micros::MIN..=Micros::MAX, stride_to: Micros::MIN };
        // Up to here there is a message that is not clean, so no stride is tried.
        let mut unclean_until = if self.watches_state() { Micros::MAX } else { Micros::MIN };
        loop {
            if let Some(behind) = (0..inputs.len()).min_by_key(|input| inputs[*input].frontier()) {
                match inputs[behind].source.read()? {
                    Some(reading) => self.hold(reading, &mut inputs[behind], &mut held, &mut last)?,
                    None => {
                        inputs.swap_remove(behind);
                    }
                }
            }
            let read_to = inputs.iter().map(ReplayedSource::frontier).min().unwrap_or(Micros::MAX);
            while let Some(first) = held.iter().map(WaitingRun::first_arrival).min() {
                let end = last.filter(|_| inputs.is_empty()).unwrap_or(Micros::MAX);
                let next = first.max(*stop.within.start()).min(*stop.within.end()).min(end);
                let is_full = held.iter().map(|run| run.range.len()).sum::<usize>() >= STRIDE_MESSAGES;
                let stride_to = stop.stride_to.min(if is_full { end.min(read_to.saturating_sub(1)) } else { end });
                let is_stride = next > unclean_until && stride_to > next;
                let next = if is_stride { stride_to } else { next };
                if next >= read_to {
                    break;
                }
                let (step, taken) = self.step_until(&held, next);
                if is_stride && !step.batches.iter().all(Batch::is_clean) {
                    unclean_until = next;
                    continue;
                }
                self.release(&mut held, &taken);
                stop = sink(next, step);
                stop.within = *stop.within.start()..=next.saturating_add(1).max(*stop.within.end());
            }
            if inputs.is_empty() {
                return Ok(());
            }
        }
    }

    fn hold(
        &self,
        reading: stipule_source::Reading,
        input: &mut ReplayedSource<'_>,
        held: &mut Vec<WaitingRun>,
        last: &mut Option<Micros>,
    ) -> Result<(), SourceError> {
        let opened: Result<Vec<_>, _> = reading.batches.into_iter().map(|raw| self.open(&Arc::new(raw))).collect();
        for mut opened in opened?.into_iter().flatten() {
            if let Some(frontier) = self.arrive(&mut opened) {
                input.frontiers.insert(opened.raw.subscription.clone(), frontier);
            }
            let opened = Arc::new(opened);
            let mut start = 0;
            *last = opened.arrivals().iter().copied().max().max(*last);
            for run in opened.arrivals().chunk_by(|a, b| a <= b) {
                held.push(WaitingRun { opened: opened.clone(), range: start..start + run.len() });
                start += run.len();
            }
        }
        for progress in reading.progress {
            input.frontiers.insert(progress.subscription, progress.frontier.unwrap_or(Micros::MIN));
        }
        Ok(())
    }

    /// Whether a watched view needs state, so that a batch does not show whether it gives that a row.
    fn watches_state(&self) -> bool {
        let watched = self.program.catalog.relations.iter().filter(|relation| relation.watched);
        watched.filter_map(|relation| relation.output).any(|node| !self.program.nodes[node].stateless)
    }

    /// The step of the messages that arrive up to a time, and how many those are of each run.
    fn step_until(&self, held: &[WaitingRun], until: Micros) -> (Step, Vec<usize>) {
        let mut step = Step {
            frontiers: Frontiers((0..self.streams()).map(|stream| (stream, until)).collect()),
            ..Step::default()
        };
        let mut next_seq = self.number(0);
        let mut taken = Vec::new();
        for WaitingRun { opened, range } in held {
            let due = opened.arrivals()[range.clone()].partition_point(|arrival| *arrival <= until);
            if due > 0 {
                step.batches.push(self.prepare(opened, range.start..range.start + due, next_seq));
                next_seq += due as i64;
            }
            taken.push(due);
        }
        (step, taken)
    }

    fn release(&self, held: &mut Vec<WaitingRun>, taken: &[usize]) {
        self.number(taken.iter().sum());
        for (run, count) in held.iter_mut().zip(taken) {
            run.range.start += count;
        }
        held.retain(|run| !run.range.is_empty());
    }
}
