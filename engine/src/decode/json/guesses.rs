//! Predicts the next key of an object. A producer writes its keys in one order and with one spacing, so the bytes
//! from one value to the next are nearly always bytes seen before, and one comparison takes the place of parsing.

use super::block;

/// Room for two producers that each leave out a field now and then.
const WAYS: usize = 4;

/// What follows a value or an opening brace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// The value of this node.
    Field(u32),
    /// Nothing: the object has closed.
    End,
}

#[derive(Clone, Copy, Debug)]
struct Guess {
    bytes: [u8; 32],
    length: u8,
    /// Rises with each hit, so that the usual guess is tried first and a rare one is the one replaced.
    hits: u16,
    next: Next,
}

/// For each node, what has followed its value and what has followed its opening brace.
#[derive(Debug)]
pub(in crate::decode) struct Guesses(Vec<[Guess; WAYS]>);

/// The place after the value of a field.
pub(super) fn after(node: usize) -> usize {
    2 * node
}

/// The place after the opening brace of a struct.
pub(super) fn inside(node: usize) -> usize {
    2 * node + 1
}

impl Guesses {
    pub fn new(nodes: usize) -> Self {
        Self(vec![[Guess { bytes: [0; 32], length: u8::MAX, hits: 0, next: Next::End }; WAYS]; 2 * nodes])
    }

    /// What comes at `at`, and where its value starts.
    #[inline(always)]
    pub(super) fn find(&mut self, place: usize, bytes: &[u8], at: usize) -> Option<(Next, usize)> {
        let ahead = bytes.get(at..at + 32)?.first_chunk()?;
        let guesses = &mut self.0[place];
        for way in 0..WAYS {
            let guess = &mut guesses[way];
            if block::equal_prefix(ahead, &guess.bytes) >= usize::from(guess.length) {
                let found = (guess.next, at + usize::from(guess.length));
                guess.hits = guess.hits.wrapping_add(1);
                if way > 0 && guesses[way].hits > guesses[way - 1].hits {
                    guesses.swap(way, way - 1);
                }
                return Some(found);
            }
        }
        None
    }

    pub(super) fn learn(&mut self, place: usize, between: &[u8], next: Next) {
        let mut bytes = [0; 32];
        if let Some(start) = bytes.get_mut(..between.len()) {
            start.copy_from_slice(between);
            let guesses = &mut self.0[place];
            guesses.iter_mut().for_each(|guess| guess.hits -= guess.hits.div_ceil(16));
            guesses[WAYS - 1] = Guess { bytes, length: between.len() as u8, hits: 0, next };
        }
    }
}
