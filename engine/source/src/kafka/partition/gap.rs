//! The time before which a partition's messages may be missing from what was read.

use stipule_decode::Micros;

#[derive(Debug, Default)]
pub(super) struct Gap {
    /// The end of the gaps whose end is known.
    until: Option<Micros>,
    /// When a gap was found whose end the next message will tell.
    found_at: Option<Micros>,
}

impl Gap {
    pub fn new(until: Option<Micros>) -> Self {
        Self { until, found_at: None }
    }

    /// While the end is not known, it is the latest that it can be.
    pub fn until(&self) -> Option<Micros> {
        self.until.max(self.found_at)
    }

    pub fn is_open(&self) -> bool {
        self.found_at.is_some()
    }

    pub fn open(&mut self, found_at: Micros) {
        self.found_at = Some(found_at);
    }

    /// Ends an open gap at the timestamp of the message after it, or without one at the time when it was found.
    pub fn close(&mut self, timestamp: Option<Micros>) {
        if let Some(found_at) = self.found_at.take() {
            self.until = self.until.max(Some(timestamp.map_or(found_at, |time| time.min(found_at))));
        }
    }
}
