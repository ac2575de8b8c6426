//! Streams that share a topic's messages among them, such as the versions of one contract.

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::Int64Type;

use super::{Intake, OpenedBatch};
use crate::data::change::Change;
use crate::graph::program::Work;

impl Intake {
    /// Gives each message to the first stream that it asks for, else to the first that does not reject it, else to the
    /// first of all. The first takes the others along, so that a message has one `_seq` and one batch whichever has it.
    pub(super) fn share_out(&self, mut opened: Vec<OpenedBatch>) -> Vec<OpenedBatch> {
        for group in &self.program.alternatives {
            let places: Option<Vec<_>> =
                group.iter().map(|one| opened.iter().position(|opened| opened.stream == one.stream)).collect();
            let Some(places) = places else { continue };
            let len = opened[places[0]].raw.len();
            let mut best = vec![(2_u8, 0); len];
            for (rank, (one, place)) in group.iter().zip(&places).enumerate() {
                // Arrivals are given later, in the order of reading; until then a file's messages arrive at the clock.
                opened[*place].file_arrivals = vec![self.file_clock; len];
                let mut trial = Work::default();
                self.enter(&opened[*place], 0..len, 0, &mut trial);
                self.program.run_stateless(&mut trial, None);
                let mut merits = vec![1_u8; len];
                for (view, merit) in [(one.rejects, 3), (one.claims, 0)] {
                    let found = trial.results.iter().filter(|(relation, _)| *relation == view);
                    let seqs = found.filter_map(|(_, change)| change.columns[0].as_primitive_opt::<Int64Type>());
                    for seq in seqs.flat_map(|seqs| seqs.values().iter()) {
                        merits[*seq as usize] = merit;
                    }
                }
                for (best, merit) in best.iter_mut().zip(merits) {
                    *best = (merit, rank).min(*best);
                }
            }
            for (rank, place) in places.into_iter().enumerate() {
                opened[place].share = Some(best.iter().map(|(_, chosen)| *chosen == rank).collect());
            }
            let is_other = |opened: &mut OpenedBatch| group[1..].iter().any(|one| one.stream == opened.stream);
            let others = opened.extract_if(.., is_other).collect();
            if let Some(first) = opened.iter_mut().find(|opened| opened.stream == group[0].stream) {
                first.others = others;
            }
        }
        opened
    }
}

impl OpenedBatch {
    /// Of rows for these messages, those that are this stream's.
    pub(super) fn own_share(&self, rows: Change, messages: &[u32]) -> Change {
        match &self.share {
            Some(share) => {
                rows.filter(&messages.iter().map(|message| Some(share[*message as usize])).collect::<BooleanArray>())
            }
            None => rows,
        }
    }
}
