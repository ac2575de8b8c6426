//! Where the reading of a partition starts and stops.

use stipule_decode::Micros;

use super::{Origin, Outlet, Partition, Phase, ReaderState};
use crate::LogEntry;
use crate::kafka::Start;
use crate::kafka::survey::Bounds;

/// How many offsets back the last message before the start is looked for: at first, and at most.
const FIRST_LOOK_BACK: i64 = 4;
const MAX_LOOK_BACK: i64 = 1 << 20;

impl Partition {
    /// Has a partition that no checkpoint knows start no later than where a forwarder left off, so as to leave no gap.
    pub fn catch_up_with(&mut self, offset: i64, leader_epoch: Option<i32>) {
        let Phase::Unplaced { origin, .. } = &mut self.phase else { return };
        *origin = match *origin {
            Origin::From(start) => Origin::Forwarded { offset, leader_epoch, start },
            Origin::Forwarded { offset: other, start, .. } if offset < other => {
                Origin::Forwarded { offset, leader_epoch, start }
            }
            origin => origin,
        };
    }

    /// Has it read only below this offset.
    pub fn stop_at(&mut self, offset: i64) {
        self.stop_offset = offset;
    }

    /// Finishes it without reading it, so that it holds no frontier back.
    pub fn leave_out(&mut self, asked_at: Micros) {
        self.frontier.raise(Some(asked_at));
        self.finish();
    }

    /// Finishes it at `stop_offset`, because the messages before that went with their topic.
    pub fn abandon(&mut self, stop_offset: i64, asked_at: Micros) {
        self.move_to(stop_offset);
        self.follow(None);
        self.gap.open(asked_at);
        self.leave_out(asked_at);
    }

    /// Stops reading until bounds say where to go on, because the offset or the whole topic is gone.
    pub fn unplace(&mut self, reader: &ReaderState) {
        if let Phase::Reading | Phase::LookingBack { .. } = self.phase {
            if !self.is_holding() {
                self.fetch_offset = self.next_offset.unwrap_or(0);
            }
            self.halt();
            self.is_heard = false;
            let origin = if self.tries_past_end > 0 { self.origin } else { Origin::Checkpoint };
            self.phase = Phase::Unplaced { origin, since: reader.now };
        }
    }

    pub(super) fn place(
        &mut self,
        topic: &str,
        origin: Origin,
        bounds: Bounds,
        end: i64,
        asked_at: Micros,
        reader: &mut ReaderState,
    ) {
        let Bounds { first, stable, at_start } = bounds;
        let offset_of = |start| match start {
            Start::Earliest => first,
            Start::Latest => stable.max(first),
            Start::At(_) => at_start.unwrap_or(stable).max(first),
        };
        let origin = match origin {
            // A source with an end is there only to forward, so it has no use for what has been forwarded.
            Origin::Forwarded { offset, start, .. } if reader.until.is_none() => {
                let forwarded = self.divergence.map_or(offset, |divergence| divergence.offset.min(offset));
                let leaves_no_gap = offset_of(start) == first || (offset_of(start)..=end).contains(&forwarded);
                if leaves_no_gap && forwarded >= first { Origin::From(start) } else { origin }
            }
            origin => origin,
        };
        self.origin = origin;
        match origin {
            Origin::From(start) => {
                self.fetch_offset = offset_of(start);
                self.divergence = None;
                self.follow(None);
            }
            Origin::Forwarded { offset, leader_epoch, .. } => {
                self.fetch_offset = offset;
                self.follow(leader_epoch.map(|leader_epoch| LogEntry { offset: offset - 1, leader_epoch }));
            }
            Origin::Beginning => self.fetch_offset = 0,
            Origin::Checkpoint => {}
        }
        let wants_earlier =
            self.fetch_offset == first && matches!(origin, Origin::From(Start::Earliest | Start::At(_)));
        if wants_earlier && first > 0 {
            self.gap.open(asked_at);
        }
        self.fit_into_log(topic, first, end, asked_at, reader);
        if reader.has_end() {
            self.set_stop(topic, stable, end, asked_at, reader);
        }
        if reader.has_stops && self.fetch_offset > self.stop_offset {
            self.fetch_offset = self.stop_offset.max(first);
        }
        if self.fetch_offset >= stable {
            self.gap.close(None);
        }
        if !self.is_holding() {
            self.next_offset = Some(self.fetch_offset);
        }
        self.quiet_since = reader.waited;
        match origin {
            // A source with stops looks back only to learn whether the broker can look up times.
            Origin::From(start) if reader.has_stops && (at_start.is_some() || start == Start::Latest) => {
                self.begin(start, reader);
            }
            Origin::From(start @ (Start::Latest | Start::At(_))) => {
                self.phase = Phase::LookingBack { start, first, span: 0, last: None };
                self.look_further(reader);
            }
            _ => self.start_reading(),
        }
    }

    /// A source with an `until` stops at what is committed now. No source waits for an offset past the end of the log.
    fn set_stop(&mut self, topic: &str, stable: i64, end: i64, asked_at: Micros, reader: &ReaderState) {
        if reader.until.is_some() && self.stop_offset == i64::MAX {
            self.stop_offset = stable;
            if stable < end {
                let number = self.number;
                tracing::warn!("an open transaction in partition {number} of {topic} hides offset {stable} and later");
            }
        }
        self.stop_offset = self.stop_offset.min(end);
        self.frontier.mark(self.stop_offset, asked_at);
    }

    fn start_reading(&mut self) {
        self.phase = Phase::Reading;
        self.start = self.next_offset.map(|offset| (offset, self.last_handed_out.map(|last| last.leader_epoch)));
    }

    /// Widens the search for the last message, since markers, aborted messages and compaction leave gaps.
    fn look_further(&mut self, reader: &ReaderState) {
        let (Phase::LookingBack { start, first, span, .. }, Some(next_offset)) = (&mut self.phase, self.next_offset)
        else {
            return;
        };
        if next_offset - *span <= *first || *span >= MAX_LOOK_BACK {
            let start = *start;
            return self.begin(start, reader);
        }
        *span = (*span * 8).max(FIRST_LOOK_BACK);
        self.fetch_offset = (next_offset - *span).max(*first);
        self.halt();
    }

    /// The look back has come to the start.
    pub(super) fn end_look_back(&mut self, outlet: &mut Outlet, reader: &ReaderState) {
        let Phase::LookingBack { start, first, last, .. } = &mut self.phase else { return };
        let start = *start;
        let first = *first;
        match (last.take(), start) {
            (None, _) => return self.look_further(reader),
            // This broker cannot look up times, as librdkafka's mock cannot: better too many messages than too few.
            (Some(last), Start::At(time)) if last.timestamp >= Some(time) => {
                self.next_offset = Some(first);
                if first > 0 {
                    self.gap.open(reader.now);
                }
                self.halt();
            }
            (Some(_), _) if reader.has_stops => {}
            (Some(last), _) => {
                outlet.earlier.push(self.number, &last);
                self.follow(last.entry());
            }
        }
        self.begin(start, reader);
    }

    fn begin(&mut self, start: Start, reader: &ReaderState) {
        self.start_reading();
        self.fetch_offset = self.next_offset.unwrap_or(0);
        if let Start::At(time) = start {
            self.frontier.raise(Some(time.min(reader.now)));
        }
    }
}
