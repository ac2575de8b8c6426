//! Where the reading of a partition starts, or goes on after a loss.

use super::{Origin, Outlet, Partition, Phase, Shift};
use crate::Micros;
use crate::source::kafka::Start;
use crate::source::kafka::survey::Bounds;

/// How many offsets back the last message before the start is looked for: at first, and at most.
const LOOK_BACK: (i64, i64) = (4, 1 << 20);

impl Partition {
    /// Has a partition that no checkpoint knows start no later than where a forwarder left off, so as to leave no gap.
    pub fn catch_up_with(&mut self, forwarded: i64) {
        if let Phase::Unplaced { origin, .. } = &mut self.phase {
            *origin = match *origin {
                Origin::From(start) => Origin::Forwarded(forwarded, start),
                Origin::Forwarded(offset, start) => Origin::Forwarded(offset.min(forwarded), start),
                origin => origin,
            };
        }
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
        self.gap.open(asked_at);
        self.leave_out(asked_at);
    }

    /// Stops reading until bounds say where to go on, because the offset or the whole topic is gone.
    pub fn unplace(&mut self, shift: &Shift) {
        if let Phase::Reading | Phase::LookingBack { .. } = self.phase {
            if !self.is_holding() {
                self.fetch_offset = self.next_offset.unwrap_or(0);
            }
            self.halt();
            self.is_heard = false;
            self.phase = Phase::Unplaced { origin: Origin::Checkpoint, since: shift.now };
        }
    }

    /// Starts again at the beginning of a topic that has taken the place of the one that was read.
    pub fn recreate(&mut self, topic: &str, shift: &mut Shift) {
        let unread = self.next_offset.map_or(0, |next_offset| (self.end_offset - next_offset).max(0));
        shift.held_bytes -= self.held_bytes;
        self.halt();
        let before = std::mem::replace(self, Self::new(self.number, Origin::Beginning, shift));
        self.fetch = before.fetch;
        self.skipped_messages = before.skipped_messages;
        self.frontier.raise(before.frontier());
        self.is_placed = before.is_placed;
        self.gap = before.gap;
        self.gap.open(shift.now);
        self.move_to(0);
        let number = self.number;
        let mut loss = format!("topic {topic} was deleted and created again, so partition {number} is read anew");
        if unread > 0 {
            loss += &format!("; at least {unread} of its messages had not been read");
        }
        self.lose(unread, loss, shift);
    }

    fn lose(&mut self, messages: i64, loss: String, shift: &Shift) {
        if !shift.has_stops {
            tracing::warn!("{loss}");
        }
        self.skipped_messages += messages.unsigned_abs();
        self.loss = Some(loss);
    }

    pub(super) fn place(
        &mut self,
        topic: &str,
        origin: Origin,
        bounds: Bounds,
        end: i64,
        asked_at: Micros,
        shift: &Shift,
    ) {
        let (number, Bounds { first, stable, at_start }) = (self.number, bounds);
        let offset_of = |start| match start {
            Start::Earliest => first,
            Start::Latest => stable.max(first),
            Start::At(_) => at_start.unwrap_or(stable).max(first),
        };
        let origin = match origin {
            // A source with an end is there only to forward, so it has no use for what has been forwarded.
            Origin::Forwarded(offset, start) if offset >= offset_of(start) && shift.until.is_none() => {
                Origin::From(start)
            }
            origin => origin,
        };
        let wanted = match origin {
            Origin::From(start) => offset_of(start),
            Origin::Forwarded(offset, _) => offset,
            Origin::Beginning => 0,
            Origin::Checkpoint => self.fetch_offset,
        };
        if wanted < first {
            let (gone, last) = (first - wanted, first - 1);
            let loss = format!(
                "retention removed {gone} messages from partition {number} of {topic} before they were read \
                 (offsets {wanted} to {last})"
            );
            self.lose(gone, loss, shift);
        } else if wanted > end {
            let loss = format!(
                "partition {number} of {topic} now ends at offset {end}, though it had been read up to {wanted}: \
                 the broker lost messages, and reading goes on from there"
            );
            self.lose(0, loss, shift);
            self.frontier.forget_marks();
        }
        let wants_earlier = wanted == first && matches!(origin, Origin::From(Start::Earliest | Start::At(_)));
        if wanted < first || (wants_earlier && first > 0) {
            self.gap.open(asked_at);
        }
        if shift.has_stops {
            self.stop_offset = self.stop_offset.min(end);
            self.frontier.mark(self.stop_offset, asked_at);
        }
        self.fetch_offset = wanted.min(end).min(self.stop_offset).max(first);
        if self.fetch_offset >= stable {
            self.gap.close(None);
        }
        if !self.is_holding() {
            self.next_offset = Some(self.fetch_offset);
        }
        if shift.until.is_some() && self.stop_offset == i64::MAX {
            self.stop_offset = stable.max(self.fetch_offset);
            self.frontier.mark(stable, asked_at);
            if stable < end {
                tracing::warn!("an open transaction in partition {number} of {topic} hides offset {stable} and later");
            }
        }
        self.quiet_since = shift.waited;
        self.phase = Phase::Reading;
        match origin {
            // A source with stops looks back only to learn whether the broker can look up times.
            Origin::From(start) if shift.has_stops && (at_start.is_some() || start == Start::Latest) => {
                self.begin(start, shift);
            }
            Origin::From(start @ (Start::Latest | Start::At(_))) => {
                self.phase = Phase::LookingBack { start, first, span: 0, last: None };
                self.look_further(shift);
            }
            _ => {}
        }
    }

    /// Widens the search for the last message, since markers, aborted messages and compaction leave gaps.
    fn look_further(&mut self, shift: &Shift) {
        let (Phase::LookingBack { start, first, span, .. }, Some(next_offset)) = (&mut self.phase, self.next_offset)
        else {
            return;
        };
        if next_offset - *span <= *first || *span >= LOOK_BACK.1 {
            let start = *start;
            return self.begin(start, shift);
        }
        *span = (*span * 8).max(LOOK_BACK.0);
        self.fetch_offset = (next_offset - *span).max(*first);
        self.halt();
    }

    /// The look back has come to the start.
    pub(super) fn end_look_back(&mut self, outlet: &mut Outlet, shift: &Shift) {
        let Phase::LookingBack { start, first, last, .. } = &mut self.phase else { return };
        let (start, first) = (*start, *first);
        match (last.take(), start) {
            (None, _) => return self.look_further(shift),
            // This broker cannot look up times, as librdkafka's mock cannot: better too many messages than too few.
            (Some(last), Start::At(time)) if last.timestamp >= Some(time) => {
                self.next_offset = Some(first);
                if first > 0 {
                    self.gap.open(shift.now);
                }
                self.halt();
            }
            (Some(_), _) if shift.has_stops => {}
            (Some(last), _) => outlet.earlier.push(self.number, &last),
        }
        self.begin(start, shift);
    }

    fn begin(&mut self, start: Start, shift: &Shift) {
        self.phase = Phase::Reading;
        self.fetch_offset = self.next_offset.unwrap_or(0);
        if let Start::At(time) = start {
            self.frontier.raise(Some(time.min(shift.now)));
        }
    }
}
