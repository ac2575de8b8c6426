//! How records are batched and compressed, so that each gets through that can.
//!
//! A topic's `max.message.bytes` bounds a batch, and a broker refuses a batch as a whole. Reading the limit would take
//! another permission, so after a refusal batches shrink, down to one record. A record that is refused alone is the
//! suspect: it is tried by itself, compressed harder, and nothing else is written until the target takes it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;

use crate::kafka::forward_batch::ForwardBatch;

/// The values of `batch.size` that are tried in turn, after the one that is configured.
const BATCH_BYTES: [usize; 4] = [128_000, 16_000, 2_000, 1];
/// How long the harder compression is kept after a record has needed it. It is several times slower.
const COMPRESS_HARDER_FOR: Duration = Duration::from_secs(60);
/// Refusals in a row that are not reported. They are enough to find two suspects.
const SILENT_RETRIES: usize = 2 * (BATCH_BYTES.len() + 1);

/// A record that a broker has refused: its batch, and its place there.
pub(super) type Refused = (Arc<ForwardBatch>, usize);

#[derive(Default)]
pub(super) struct BatchTuning {
    /// How many of [`BATCH_BYTES`] have been tried. The last of them is in use.
    shrinkings: usize,
    suspect: Option<Refused>,
    compresses_harder_until: Option<Instant>,
    refusals: usize,
}

impl BatchTuning {
    /// `may_choose_codec` is false if the user has chosen one.
    pub fn configure(&self, config: &mut ClientConfig, may_choose_codec: bool) {
        if let Some(bytes) = BATCH_BYTES[..self.shrinkings].last() {
            config.set("batch.size", bytes.to_string());
        }
        if may_choose_codec && (self.suspect.is_some() || self.compresses_harder_until.is_some()) {
            config.set("compression.codec", "zstd");
            config.set("compression.level", "12");
        }
    }

    /// Takes in a refusal, and says whether to try again at once, without a report.
    pub fn adapt_to(&mut self, refused: Refused) -> bool {
        if self.suspect.is_some() {
            return false;
        }
        if self.shrinkings < BATCH_BYTES.len() {
            self.shrinkings += 1;
        } else {
            self.suspect = Some(refused);
        }
        self.refusals += 1;
        self.refusals <= SILENT_RETRIES
    }

    pub fn suspect(&self) -> Option<&Refused> {
        self.suspect.as_ref()
    }

    /// The target takes the suspect. Its limit may have been raised, so batches are large again.
    pub fn clear_suspect(&mut self) {
        self.suspect = None;
        self.shrinkings = 0;
        self.compresses_harder_until = Some(Instant::now() + COMPRESS_HARDER_FOR);
    }

    /// Takes in a commit, and says whether the usual compression is due again.
    pub fn relax(&mut self) -> bool {
        self.refusals = 0;
        self.compresses_harder_until.take_if(|until| Instant::now() >= *until).is_some()
    }
}
