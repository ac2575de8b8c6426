//! A Bloom filter in which all bits of a key lie in one line of the cache.
//!
//! Lines are in the order of the hashes, so a segment fills its filter from front to back, and two neighbours can be
//! joined into one to halve its size.

/// About 1 in 4,000 keys that a segment lacks then passes its filter.
const BITS_PER_KEY: u64 = 20;
pub const LINE_BYTES: usize = size_of::<FilterLine>();

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct FilterLine([u64; 8]);

impl FilterLine {
    /// The bits of one key: one in each word.
    #[inline(always)]
    pub fn of(hash: u64) -> Self {
        // The high bits choose the line, so these are made to depend on the low ones.
        let bits = (hash ^ (hash >> 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 16;
        Self(std::array::from_fn(|word| 1 << ((bits >> (6 * word)) & 63)))
    }

    #[inline(always)]
    fn add(&mut self, other: &Self) {
        for (word, bits) in self.0.iter_mut().zip(other.0) {
            *word |= bits;
        }
    }
}

pub struct KeyFilter {
    lines: Vec<FilterLine>,
}

fn lines_for(keys: u64) -> usize {
    (keys * BITS_PER_KEY).div_ceil(8 * LINE_BYTES as u64).max(1) as usize
}

impl KeyFilter {
    /// Its size is rounded up by at most 3%, to one that can be halved many times.
    pub fn for_keys(keys: u64) -> Self {
        let lines = lines_for(keys);
        let mut filter = Self::with_room(lines.next_multiple_of(1 << lines.ilog2().saturating_sub(5)));
        filter.lines.resize(filter.lines.capacity(), FilterLine::default());
        filter
    }

    /// To be filled by [`Self::read`].
    pub fn with_room(lines: usize) -> Self {
        let lines = Vec::<FilterLine>::with_capacity(lines);
        // Each lookup goes to a random line, and with small pages half of its time is spent finding the page.
        #[cfg(target_os = "linux")]
        if let Some(bytes) = (lines.capacity() * LINE_BYTES).checked_sub(2 << 20) {
            let page = lines.as_ptr().addr().next_multiple_of(2 << 20);
            // SAFETY: the range lies within the allocation, and the advice changes nothing of its contents.
            unsafe { libc::madvise(lines.as_ptr().with_addr(page).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE) };
        }
        Self { lines }
    }

    pub fn bytes(&self) -> usize {
        self.lines.len() * LINE_BYTES
    }

    #[inline(always)]
    fn place(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.lines.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    pub fn insert(&mut self, hash: u64) {
        let place = self.place(hash);
        self.lines[place].add(&FilterLine::of(hash));
    }

    /// Gives `pass` the place of each hash that it may hold. `bits` are those of the hashes.
    #[inline(always)]
    pub fn each_passing(&self, hashes: &[u64], bits: &[FilterLine], mut pass: impl FnMut(usize)) {
        /// Lines are asked for this far ahead, so that waiting for them overlaps with testing others.
        const AHEAD: usize = 56;
        for hash in hashes.iter().take(AHEAD) {
            super::prefetch(&self.lines[self.place(*hash)]);
        }
        for (place, (hash, bits)) in hashes.iter().zip(bits).enumerate() {
            if let Some(later) = hashes.get(place + AHEAD) {
                super::prefetch(&self.lines[self.place(*later)]);
            }
            let line = &self.lines[self.place(*hash)];
            if line.0.iter().zip(&bits.0).fold(0, |missing, (word, bits)| missing | (bits & !word)) == 0 {
                pass(place);
            }
        }
    }

    pub fn can_shrink_to(&self, most_bytes: usize) -> bool {
        self.lines.len().is_multiple_of(2) && self.bytes() > most_bytes
    }

    /// Halves it while half is enough for these many keys.
    pub fn fit(&mut self, keys: u64) {
        self.shrink_to(2 * lines_for(keys) * LINE_BYTES - 1);
    }

    /// Halves it while it is larger and can be halved.
    pub fn shrink_to(&mut self, most_bytes: usize) {
        while self.can_shrink_to(most_bytes) {
            let mut half = Self::with_room(self.lines.len() / 2);
            for pair in self.lines.chunks_exact(2) {
                let mut line = pair[0];
                line.add(&pair[1]);
                half.lines.push(line);
            }
            *self = half;
        }
    }

    /// Its words as little-endian bytes, in pieces.
    pub fn pieces(&self) -> impl Iterator<Item = Vec<u8>> {
        let bytes = |lines: &[FilterLine]| {
            let mut bytes = Vec::with_capacity(size_of_val(lines));
            for line in lines {
                bytes.extend_from_slice(line.0.map(u64::to_le_bytes).as_flattened());
            }
            bytes
        };
        self.lines.chunks(4_096).map(bytes)
    }

    /// Appends whole lines, as [`Self::pieces`] gives them.
    pub fn read(&mut self, bytes: &[u8]) {
        for line in bytes.as_chunks::<8>().0.as_chunks::<8>().0 {
            self.lines.push(FilterLine(line.map(u64::from_le_bytes)));
        }
    }
}
