//! A hash table of where entries start, whose keys stay in the entries.
//!
//! A slot holds half of its key's hash beside the place, and a bucket of slots fills one line of the cache. So finding a
//! new key misses the cache once and never reads an entry. Buckets are in the order of those halves, so resizing is one
//! pass from front to back. A general table would read the entry of every key that it moves.

const SLOTS: usize = 8;

/// Filled from the front. Only past a full one can a key lie in a later bucket than its own.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Bucket {
    halves: [u32; SLOTS],
    starts: [u32; SLOTS],
}

impl Bucket {
    #[inline(always)]
    fn holds(&self, half: u32) -> bool {
        self.halves.iter().fold(false, |holds, other| holds | (*other == half))
    }

    #[inline(always)]
    fn len(&self) -> usize {
        // The half of a key is odd, and that of an empty slot is 0.
        self.halves.iter().map(|half| half & 1).sum::<u32>() as usize
    }

    fn slots(&self) -> impl Iterator<Item = (u32, u32)> {
        self.halves.into_iter().zip(self.starts).take(self.len())
    }
}

#[derive(Default)]
pub struct EntryIndex {
    buckets: Vec<Bucket>,
    len: usize,
}

#[inline(always)]
fn half(hash: u64) -> u32 {
    (hash >> 32) as u32 | 1
}

impl EntryIndex {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.buckets.len() * size_of::<Bucket>()
    }

    #[inline(always)]
    fn home(&self, half: u32) -> usize {
        ((u64::from(half) * self.buckets.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        let home = self.home(half(hash));
        for bucket in [home, home + 1].into_iter().filter_map(|at| self.buckets.get(at)) {
            super::prefetch(bucket);
        }
    }

    /// The bucket and slot of the key, or else the empty ones that it would take.
    #[inline(always)]
    fn find(&self, half: u32, is_key: impl Fn(u32) -> bool) -> Result<(usize, usize), (usize, usize)> {
        let mut at = self.home(half);
        loop {
            let bucket = &self.buckets[at];
            if bucket.holds(half)
                && let Some(slot) = (0..SLOTS).find(|slot| bucket.halves[*slot] == half && is_key(bucket.starts[*slot]))
            {
                return Ok((at, slot));
            }
            match bucket.len() {
                SLOTS => at = if at + 1 == self.buckets.len() { 0 } else { at + 1 },
                len => return Err((at, len)),
            }
        }
    }

    #[inline(always)]
    pub fn get(&self, hash: u64, is_key: impl Fn(u32) -> bool) -> Option<u32> {
        if self.len == 0 {
            return None;
        }
        self.find(half(hash), is_key).ok().map(|(at, slot)| self.buckets[at].starts[slot])
    }

    #[inline(always)]
    pub fn get_or_insert(&mut self, hash: u64, start: u32, is_key: impl Fn(u32) -> bool) -> &mut u32 {
        if self.len >= self.buckets.len() * SLOTS * 4 / 5 {
            self.reserve(2 * self.len);
        }
        let (at, slot) = self.find(half(hash), is_key).unwrap_or_else(|(at, slot)| {
            self.buckets[at].halves[slot] = half(hash);
            self.buckets[at].starts[slot] = start;
            self.len += 1;
            (at, slot)
        });
        &mut self.buckets[at].starts[slot]
    }

    /// Makes it two thirds full once it has this many keys.
    #[inline(never)]
    pub fn reserve(&mut self, keys: usize) {
        let old = std::mem::replace(&mut self.buckets, vec![Bucket::default(); keys * 3 / 2 / SLOTS + 1]);
        for (half, start) in old.iter().flat_map(Bucket::slots) {
            let (Ok((at, slot)) | Err((at, slot))) = self.find(half, |_| false);
            self.buckets[at].halves[slot] = half;
            self.buckets[at].starts[slot] = start;
        }
    }

    /// Each half with its start, in the order of the halves.
    pub fn in_order(&self) -> Vec<(u32, u32)> {
        let mut all: Vec<(u32, u32)> = Vec::with_capacity(self.len);
        let mut wrapped = Vec::new();
        for (at, bucket) in self.buckets.iter().enumerate() {
            for slot in bucket.slots() {
                // A key lies close after its place in the order, unless it has passed the last bucket.
                insert_in_order(if self.home(slot.0) > at { &mut wrapped } else { &mut all }, slot);
            }
        }
        for slot in wrapped {
            insert_in_order(&mut all, slot);
        }
        all
    }
}

#[inline(always)]
fn insert_in_order(all: &mut Vec<(u32, u32)>, slot: (u32, u32)) {
    let mut at = all.len();
    all.push(slot);
    while at > 0 && all[at - 1].0 > slot.0 {
        all[at] = all[at - 1];
        at -= 1;
    }
    all[at] = slot;
}
