//! Predicts the next key of an object. A producer writes its keys in one order and with one spacing, so the bytes
//! from one value to the next are nearly always bytes seen before, and one comparison takes the place of parsing.

use foldhash::HashMap;

use crate::scan::block;

/// Room for two producers that each leave out a field now and then.
const WAYS: usize = 4;
/// How many undeclared fields are worth predicting.
const MAX_UNDECLARED: usize = 512;

/// What follows a value or an opening brace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// The value of this node.
    Field(u32),
    /// The value of an undeclared field, which ends at this place.
    Undeclared(u32),
    /// Nothing: the object has closed.
    End,
}

#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(super) struct Guess {
    bytes: [u8; 32],
    /// One bit for each of `bytes` that counts.
    mask: u32,
    length: u32,
    pub next: Next,
}

/// The guesses at what follows one place.
pub(super) type Candidates = [Guess; WAYS];

impl Guess {
    /// Matches only zeros, and leads past the end of any message.
    const NONE: Self = Self { bytes: [0; 32], mask: u32::MAX, length: 1 << 31, next: Next::End };

    #[inline(always)]
    pub fn fits(&self, ahead: &[u8; 32]) -> bool {
        block::differences(ahead, &self.bytes) & self.mask == 0
    }

    /// The bytes up to the value.
    #[inline(always)]
    pub fn length(&self) -> usize {
        self.length as usize
    }
}

/// What has followed each place: the value of each node, its opening brace, and the value of each undeclared field.
#[derive(Debug)]
pub(crate) struct KeyPredictor {
    places: Vec<Candidates>,
    /// The names of the undeclared fields, whose places come last.
    names: Vec<Box<[u8]>>,
    undeclared: HashMap<usize, HashMap<Box<[u8]>, u32>>,
    later_hits: u32,
}

/// The place after the value of a field.
pub(super) fn after(node: usize) -> usize {
    2 * node
}

/// The place after the opening brace of a struct.
pub(super) fn inside(node: usize) -> usize {
    2 * node + 1
}

impl KeyPredictor {
    pub fn new(nodes: usize) -> Self {
        let places = vec![[Guess::NONE; WAYS]; 2 * nodes];
        Self { places, names: Vec::new(), undeclared: HashMap::default(), later_hits: 0 }
    }

    pub(super) fn places(&self) -> &[Candidates] {
        &self.places
    }

    /// What comes at `at`, and where its value starts. A guess that hits may move up, so that the usual one is mostly
    /// tried first.
    pub(super) fn find(&mut self, place: usize, bytes: &[u8], at: usize) -> Option<(Next, usize)> {
        let ahead = block::at(bytes, at)?;
        let guesses = self.places.get_mut(place)?;
        let way = guesses.iter().position(|guess| guess.fits(ahead))?;
        let found = (guesses[way].next, at + guesses[way].length());
        self.later_hits = self.later_hits.wrapping_add(u32::from(way > 0));
        if way > 0 && self.later_hits.is_multiple_of(3) {
            guesses.swap(way, way - 1);
        }
        Some(found)
    }

    pub(super) fn learn(&mut self, place: usize, between: &[u8], next: Next) {
        let mut bytes = [0; 32];
        if let (Some(start), Some(guesses)) = (bytes.get_mut(..between.len()), self.places.get_mut(place)) {
            start.copy_from_slice(between);
            let length = between.len() as u32;
            // The end of a batch is parsed though it may be known.
            if guesses.iter().all(|guess| guess.bytes != bytes) {
                let way = guesses.iter().position(|guess| guess.length > 32).unwrap_or(WAYS - 1);
                guesses[way] = Guess { bytes, mask: u32::MAX >> (32 - length), length, next };
            }
        }
    }

    /// The place after an undeclared field of a struct, unless too many have one.
    pub(super) fn undeclared(&mut self, parent: usize, name: &[u8]) -> Option<u32> {
        let known = self.undeclared.entry(parent).or_default();
        if name.len() < 32 && self.names.len() < MAX_UNDECLARED && !known.contains_key(name) {
            known.insert(name.into(), self.places.len() as u32);
            self.names.push(name.into());
            self.places.push([Guess::NONE; WAYS]);
        }
        known.get(name).copied()
    }

    pub(super) fn name(&self, undeclared: u32) -> &[u8] {
        &self.names[undeclared as usize + self.names.len() - self.places.len()]
    }
}
