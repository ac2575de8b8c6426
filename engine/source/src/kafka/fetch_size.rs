//! How much is asked of a broker at a time.
//!
//! librdkafka unpacks a whole answer before it hands over any of it, and messages can compress a thousand times. So
//! answers start small. They grow only while a backlog comes too slowly, which shows that it does not unpack to much.

use stipule_decode::Micros;

pub(super) const LEAST_BYTES: usize = 64 << 10;
const MOST_BYTES: usize = 2 << 20;
/// They grow after this many readings in a row that found little, though more was to come.
const THIN_READINGS: u32 = 16;
/// They are small again when no backlog has been read for this long, or when this much is waiting in memory.
const QUIET_FOR: Micros = 10_000_000;
const FLOOD_BYTES: usize = 128 << 20;

pub(super) struct FetchSize {
    pub bytes: usize,
    thin_readings: u32,
    backlog_at: Micros,
}

/// What one reading found.
#[derive(Clone, Copy)]
pub(super) enum Supply {
    /// There is no backlog.
    CaughtUp,
    /// Of a backlog: nothing, little, or much with about this many bytes still waiting.
    Nothing,
    Thin,
    Ample(usize),
}

impl FetchSize {
    pub fn least() -> Self {
        Self { bytes: LEAST_BYTES, thin_readings: 0, backlog_at: 0 }
    }

    /// Says whether the size has changed.
    pub fn observe(&mut self, supply: Supply, now: Micros) -> bool {
        let before = self.bytes;
        if !matches!(supply, Supply::CaughtUp) {
            self.backlog_at = now;
        }
        self.thin_readings = match supply {
            Supply::Nothing => self.thin_readings,
            Supply::Thin => self.thin_readings + 1,
            Supply::CaughtUp | Supply::Ample(_) => 0,
        };
        if self.thin_readings == THIN_READINGS {
            self.thin_readings = 0;
            self.bytes = MOST_BYTES.min(4 * self.bytes);
        }
        if now - self.backlog_at > QUIET_FOR || matches!(supply, Supply::Ample(waiting) if waiting > FLOOD_BYTES) {
            self.bytes = LEAST_BYTES;
        }
        self.bytes != before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(size: &mut FetchSize, supplies: &[Supply], rounds: usize, now: Micros) -> usize {
        supplies.iter().cycle().take(rounds * supplies.len()).for_each(|supply| _ = size.observe(*supply, now));
        size.bytes >> 10
    }

    #[test]
    fn it_grows_only_while_a_backlog_comes_thinly() {
        let size = &mut FetchSize::least();
        assert_eq!(after(size, &[Supply::Thin, Supply::Ample(0)], 100, 0), 64);
        assert_eq!(after(size, &[Supply::Thin, Supply::Nothing], 16, 0), 256);
        assert_eq!(after(size, &[Supply::Thin], 100, 0), 2_048);
        assert_eq!(after(size, &[Supply::Ample(200 << 20)], 1, 0), 64);
        assert_eq!(after(size, &[Supply::Thin], 16, 0), 256);
        assert_eq!(after(size, &[Supply::CaughtUp], 1, QUIET_FOR), 256);
        assert_eq!(after(size, &[Supply::CaughtUp], 1, QUIET_FOR + 1), 64);
    }
}
