//! Reads the past on a virtual clock: the messages of all sources in the order of their arrival, a step at a time.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use stipule_decode::Micros;
use stipule_source::{Source, SourceError};

use super::pipeline::Step;
use crate::graph::intake::{Intake, OpenedBatch};
use crate::graph::program::Frontiers;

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
    /// `sink` answers between which times the clock is to stop next; within those, it stops at the next arrival.
    pub fn replay(
        &self,
        sources: &mut [Box<dyn Source>],
        sink: &mut dyn FnMut(Micros, Step) -> RangeInclusive<Micros>,
    ) -> Result<(), SourceError> {
        let mut inputs: Vec<_> = sources
            .iter_mut()
            .map(|source| ReplayedSource { source: &mut **source, frontiers: Default::default() })
            .collect();
        let mut held = Vec::<WaitingRun>::new();
        let mut last = None;
        let mut earliest = Micros::MIN;
        let mut latest = Micros::MAX;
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
                let next = first.max(earliest).min(latest);
                let next = if inputs.is_empty() { next.min(last.unwrap_or(next)) } else { next };
                if next >= read_to {
                    break;
                }
                let stops = sink(next, self.release(&mut held, next));
                earliest = *stops.start();
                latest = next.saturating_add(1).max(*stops.end());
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

    fn release(&self, held: &mut Vec<WaitingRun>, until: Micros) -> Step {
        let mut step = Step {
            frontiers: Frontiers((0..self.streams()).map(|stream| (stream, until)).collect()),
            ..Step::default()
        };
        for WaitingRun { opened, range } in held.iter_mut() {
            let due = opened.arrivals()[range.clone()].partition_point(|arrival| *arrival <= until);
            if due > 0 {
                step.batches.push(self.prepare(opened, range.start..range.start + due, self.number(due)));
                range.start += due;
            }
        }
        held.retain(|held| !held.range.is_empty());
        step
    }
}
