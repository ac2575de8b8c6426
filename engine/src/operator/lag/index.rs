//! A hash table of the numbers of a log's entries, whose keys stay in the log.
//!
//! A slot holds half of its key's hash beside the number, and a bucket of slots fills one line of the cache. So finding
//! a new key misses the cache once, takes no branch that depends on the key, and never reads the log. Buckets are in the
//! order of those halves, so resizing is one pass from front to back. A general table would read the log for every key
//! that it moves.

const SLOTS: usize = 8;
const EMPTY: u32 = 0;
/// From one size at which a table grows to the next, which is from half full to 80%.
const GROWTH: f64 = 1.6;

/// Filled from the front. Only past a full one can a key lie in a later bucket than its own.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct SlotGroup {
    halves: [u32; SLOTS],
    numbers: [u32; SLOTS],
}

impl SlotGroup {
    #[inline(always)]
    fn holds(&self, half: u32) -> bool {
        self.halves.iter().fold(false, |holds, other| holds | (*other == half))
    }

    #[inline(always)]
    fn len(&self) -> usize {
        // The half of a key is odd.
        self.halves.iter().map(|half| half & 1).sum::<u32>() as usize
    }

    #[inline(always)]
    fn set(&mut self, slot: usize, (half, number): (u32, u32)) {
        self.halves[slot] = half;
        self.numbers[slot] = number;
    }

    /// The last takes its place.
    fn remove(&mut self, slot: usize) -> (u32, u32) {
        let removed = (self.halves[slot], self.numbers[slot]);
        let last = self.len() - 1;
        self.set(slot, (self.halves[last], self.numbers[last]));
        self.halves[last] = EMPTY;
        removed
    }
}

pub(super) struct KeyIndex {
    buckets: Vec<SlotGroup>,
    len: usize,
    /// It grows when it has this many keys.
    grows_at: usize,
    /// From 0 to 1. Tables that fill side by side differ in it, so that they do not all grow at once.
    phase: f64,
}

/// Never that of an empty slot.
#[inline(always)]
fn half(hash: u64) -> u32 {
    (hash >> 32) as u32 | 1
}

impl KeyIndex {
    pub fn new(phase: f64) -> Self {
        Self { buckets: Vec::new(), len: 0, grows_at: 0, phase }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.buckets.len() * size_of::<SlotGroup>()
    }

    #[inline(always)]
    fn home(&self, half: u32) -> usize {
        ((u64::from(half) * self.buckets.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn next(&self, at: usize) -> usize {
        if at + 1 == self.buckets.len() { 0 } else { at + 1 }
    }

    /// Has the buckets that a search for a hash is likely to pass brought into the cache, while other work goes on.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        let home = self.home(half(hash));
        for bucket in [home, home + 1].into_iter().filter_map(|at| self.buckets.get(at)) {
            // SAFETY: it is only a hint, and part of every x86-64 processor.
            #[cfg(target_arch = "x86_64")]
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
                    std::ptr::from_ref(bucket).cast(),
                );
            }
            #[cfg(not(target_arch = "x86_64"))]
            std::hint::black_box(bucket.halves[0]);
        }
    }

    /// The bucket and slot of the key, or else the empty ones that it would take.
    #[inline(always)]
    fn find(&self, half: u32, is_key: impl Fn(u32) -> bool) -> Result<(usize, usize), (usize, usize)> {
        let mut at = self.home(half);
        loop {
            let bucket = &self.buckets[at];
            if bucket.holds(half)
                && let Some(slot) =
                    (0..SLOTS).find(|slot| bucket.halves[*slot] == half && is_key(bucket.numbers[*slot]))
            {
                return Ok((at, slot));
            }
            match bucket.len() {
                SLOTS => at = self.next(at),
                len => return Err((at, len)),
            }
        }
    }

    /// Points a key at `number`, and gives the number that it pointed at.
    #[inline(always)]
    pub fn point(&mut self, hash: u64, number: u32, is_key: impl Fn(u32) -> bool) -> Option<u32> {
        if self.len >= self.grows_at {
            self.grow();
        }
        match self.find(half(hash), is_key) {
            Ok((at, slot)) => Some(std::mem::replace(&mut self.buckets[at].numbers[slot], number)),
            Err((at, slot)) => {
                self.buckets[at].set(slot, (half(hash), number));
                self.len += 1;
                None
            }
        }
    }

    /// If the key still points at `number`, it now points at what `moved` gives, or is gone.
    pub fn release(&mut self, hash: u64, number: u32, moved: impl FnOnce() -> Option<u32>) {
        let Ok((mut gap, slot)) = self.find(half(hash), |other| other == number) else { return };
        if let Some(number) = moved() {
            self.buckets[gap].numbers[slot] = number;
            return;
        }
        let mut at = gap;
        let mut was_full = self.buckets[gap].len() == SLOTS;
        self.buckets[gap].remove(slot);
        self.len -= 1;
        // A later key that passed the bucket because that was full moves into it, and leaves a gap in turn.
        while was_full {
            at = self.next(at);
            let bucket = &self.buckets[at];
            let len = self.buckets[at].len();
            let behind = |from: usize| if at >= from { at - from } else { at + self.buckets.len() - from };
            was_full = len == SLOTS;
            if let Some(slot) =
                (0..len).find(|slot| at != gap && behind(self.home(bucket.halves[*slot])) >= behind(gap))
            {
                let passed = self.buckets[at].remove(slot);
                self.buckets[gap].set(SLOTS - 1, passed);
                gap = at;
            }
        }
    }

    /// It will grow again at its own next step, unless it is 80% full before.
    #[inline(never)]
    fn grow(&mut self) {
        self.resize(self.len);
        let step = (((self.len + 1) as f64).log(GROWTH) - self.phase + 0.1).floor() + 1.0;
        self.grows_at = self.grows_at.min(GROWTH.powf(step + self.phase) as usize);
    }

    /// Makes it half full once it has this many keys.
    pub fn resize(&mut self, keys: usize) {
        let count = keys * 2 / SLOTS + 1;
        self.grows_at = count * SLOTS * 4 / 5;
        let old = std::mem::replace(&mut self.buckets, vec![SlotGroup::default(); count]);
        let mut lens = vec![0_u8; count];
        for bucket in &old {
            for (half, number) in bucket.halves.into_iter().zip(bucket.numbers).take(bucket.len()) {
                let mut at = self.home(half);
                while usize::from(lens[at]) == SLOTS {
                    at = self.next(at);
                }
                self.buckets[at].set(lens[at].into(), (half, number));
                lens[at] += 1;
            }
        }
    }

    pub fn shrink_if_sparse(&mut self) {
        if self.buckets.len() > self.len * 17 / 8 / SLOTS + 1 {
            self.resize(self.len);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::KeyIndex;

    #[test]
    fn it_agrees_with_a_map_also_when_hashes_collide() {
        for keys_for_each_hash in [1, 3, 20] {
            agrees(keys_for_each_hash);
        }
    }

    #[test]
    fn tables_that_fill_side_by_side_grow_at_different_times() {
        let sizes = |phase| {
            let mut numbers = KeyIndex::new(phase);
            let grows = |key: &u32| {
                let before = numbers.bytes();
                numbers.point(u64::from(*key).wrapping_mul(0x9E37_79B9_7F4A_7C15), *key, |_| false);
                numbers.bytes() > before
            };
            (0..20_000).filter(grows).filter(|keys| *keys > 5_000).collect::<Vec<_>>()
        };
        let first = sizes(0.0);
        let second = sizes(0.5);
        assert_eq!((first.len(), second.len()), (3, 3));
        assert!(first.iter().all(|first| second.iter().all(|second| first.abs_diff(*second) > 1_000)));
    }

    fn agrees(keys_for_each_hash: u64) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut numbers = KeyIndex::new(0.0);
        let mut map = std::collections::HashMap::new();
        let mut log = Vec::new();
        let hash = |key: u64| (key / keys_for_each_hash).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        for _ in 0..20_000 {
            let key = random.u64(..300);
            if let Some(number) = map.get(&key).copied().filter(|_| random.bool()) {
                numbers.release(hash(key), number, || None);
                numbers.shrink_if_sparse();
                map.remove(&key);
            } else {
                let number = log.len() as u32;
                assert_eq!(
                    numbers.point(hash(key), number, |other| log[other as usize] == key),
                    map.insert(key, number)
                );
                log.push(key);
            }
            assert_eq!(numbers.len(), map.len());
        }
    }
}
