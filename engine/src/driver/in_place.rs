//! Reads a source on the calling thread.

use std::sync::Arc;

use stipule_decode::Micros;
use stipule_source::{Source, SourceError};

use crate::runtime::engine::Engine;

impl Engine {
    /// Takes every message of a source that ends. No clock moves, and no message of a file arrives after `file_clock`.
    pub fn read_all(&mut self, source: &mut dyn Source, file_clock: Micros) -> Result<(), SourceError> {
        let intake = self.intake(file_clock);
        while let Some(reading) = source.read()? {
            for raw in reading.batches {
                for mut opened in intake.open(&Arc::new(raw))? {
                    intake.arrive(&mut opened);
                    let count = opened.raw.len();
                    self.push(&mut intake.prepare(&opened, 0..count, intake.number(count)));
                }
            }
        }
        Ok(())
    }
}
