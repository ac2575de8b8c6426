//! A hash table of the numbers of a log's entries, whose keys stay in the log.
//!
//! A slot holds half of its key's hash beside the number, and slots are in the order of those halves. So finding a new
//! key misses the cache once and never reads the log, and resizing is one pass from front to back. A general table
//! would read the log for every key that it moves.

const EMPTY: u64 = 0;
const LEAST_SLOTS: usize = 8;

#[derive(Default)]
pub(super) struct Numbers {
    slots: Vec<u64>,
    len: usize,
}

/// Never that of an empty slot.
#[inline]
fn half(hash: u64) -> u64 {
    hash >> 32 | 1
}

impl Numbers {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.slots.len() * size_of::<u64>()
    }

    #[inline]
    fn home(&self, half: u64) -> usize {
        ((half * self.slots.len() as u64) >> 32) as usize
    }

    #[inline]
    fn next(&self, at: usize) -> usize {
        if at + 1 == self.slots.len() { 0 } else { at + 1 }
    }

    /// Reads the slots that a search for a hash is likely to pass, which brings them into the cache.
    #[inline]
    pub fn touch(&self, hash: u64) -> u64 {
        let home = self.home(half(hash));
        self.slots.get(home).copied().unwrap_or(EMPTY) ^ self.slots.get(home + 8).copied().unwrap_or(EMPTY)
    }

    /// The slot of the key, or the empty one that it would take.
    #[inline]
    fn find(&self, half: u64, is_key: impl Fn(u32) -> bool) -> usize {
        let mut at = self.home(half);
        while self.slots[at] != EMPTY && !(self.slots[at] >> 32 == half && is_key(self.slots[at] as u32)) {
            at = self.next(at);
        }
        at
    }

    /// Points a key at `number`, and gives the number that it pointed at.
    #[inline]
    pub fn point(&mut self, hash: u64, number: u32, is_key: impl Fn(u32) -> bool) -> Option<u32> {
        if self.len * 4 >= self.slots.len() * 3 {
            self.resize(self.len);
        }
        let at = self.find(half(hash), is_key);
        let old = std::mem::replace(&mut self.slots[at], half(hash) << 32 | u64::from(number));
        self.len += usize::from(old == EMPTY);
        (old != EMPTY).then_some(old as u32)
    }

    /// If the key still points at `number`, it now points at what `moved` gives, or is gone.
    pub fn release(&mut self, hash: u64, number: u32, moved: impl FnOnce() -> Option<u32>) {
        let mut gap = self.find(half(hash), |other| other == number);
        if self.slots[gap] == EMPTY {
            return;
        }
        if let Some(number) = moved() {
            self.slots[gap] = half(hash) << 32 | u64::from(number);
            return;
        }
        // Each later slot of the run moves into the gap, unless that lies before its home.
        let mut at = self.next(gap);
        while self.slots[at] != EMPTY {
            let behind = |from: usize| if at >= from { at - from } else { at + self.slots.len() - from };
            if behind(self.home(self.slots[at] >> 32)) >= behind(gap) {
                (self.slots[gap], gap) = (self.slots[at], at);
            }
            at = self.next(at);
        }
        self.slots[gap] = EMPTY;
        self.len -= 1;
    }

    /// Makes it half full once it has this many keys.
    pub fn resize(&mut self, keys: usize) {
        let old = std::mem::replace(&mut self.slots, vec![EMPTY; (keys * 2).max(LEAST_SLOTS)]);
        for slot in old.into_iter().filter(|slot| *slot != EMPTY) {
            let at = self.find(slot >> 32, |_| false);
            self.slots[at] = slot;
        }
    }

    pub fn shrink_if_sparse(&mut self) {
        if self.slots.len() > self.len * 17 / 8 + LEAST_SLOTS {
            self.resize(self.len);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Numbers;

    #[test]
    fn it_agrees_with_a_map_also_when_hashes_collide() {
        let (mut random, mut numbers, mut map, mut log) =
            (fastrand::Rng::with_seed(1), Numbers::default(), std::collections::HashMap::new(), Vec::new());
        let hash = |key: u64| (key / 3).wrapping_mul(0x9E37_79B9_7F4A_7C15);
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
