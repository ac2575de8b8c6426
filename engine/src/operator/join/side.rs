//! The rows that one side of a join holds, found by their key.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashTable;
use stipule_decode::Micros;
use stipule_decode::record::put_integer;

use crate::operator::ENTRY_BYTES;
use crate::state::journal::Journal;

/// Keys are spread over 2 to the power of this many tables, so that growing one is a short pause.
const TABLE_BITS: u32 = 5;

/// A key and a row, joined.
#[derive(Clone)]
pub(super) struct KeyedRow {
    pub bytes: Arc<[u8]>,
    pub key: KeyHash,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct KeyHash {
    pub hash: u32,
    pub len: u32,
}

impl KeyedRow {
    pub fn key(&self) -> &[u8] {
        &self.bytes[..self.key.len as usize]
    }

    pub fn row(&self) -> &[u8] {
        &self.bytes[self.key.len as usize..]
    }
}

impl KeyHash {
    fn table(self) -> usize {
        (self.hash >> (u32::BITS - TABLE_BITS)) as usize
    }

    fn spread(self) -> u64 {
        u64::from(self.hash).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }
}

#[derive(Clone, Copy)]
pub(super) struct RowCounts {
    pub weight: i64,
    pub partners: i64,
    /// `Micros::MAX` if it never does.
    pub expires_at: Micros,
}

/// The rows of one key, of which there is at least one.
enum KeyRows {
    One(Arc<[u8]>, RowCounts),
    Many(BTreeMap<Arc<[u8]>, RowCounts>),
}

impl KeyRows {
    fn iter(&self) -> impl Iterator<Item = (&Arc<[u8]>, &RowCounts)> {
        let (one, many) = match self {
            Self::One(row, entry) => (Some((row, entry)), None),
            Self::Many(rows) => (None, Some(rows)),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    fn get_mut(&mut self, bytes: &Arc<[u8]>) -> Option<&mut RowCounts> {
        match self {
            Self::One(row, entry) => (row == bytes).then_some(entry),
            Self::Many(rows) => rows.get_mut(bytes),
        }
    }

    fn insert(&mut self, bytes: Arc<[u8]>, entry: RowCounts) {
        match self {
            Self::One(row, held) => *self = Self::Many([(row.clone(), *held), (bytes, entry)].into()),
            Self::Many(rows) => {
                rows.insert(bytes, entry);
            }
        }
    }

    /// A node of a tree has room for eleven rows, however few it holds.
    fn spare_bytes(&self) -> usize {
        if matches!(self, Self::Many(_)) { 6 * ENTRY_BYTES } else { 0 }
    }
}

pub(super) struct Side {
    /// 0 on the left, 1 on the right.
    port: u8,
    tables: [HashTable<(KeyHash, KeyRows)>; 1 << TABLE_BITS],
    expiring: BTreeMap<Micros, Vec<KeyedRow>>,
    pub bytes: usize,
}

fn has_key(row: &KeyedRow) -> impl Fn(&(KeyHash, KeyRows)) -> bool {
    let wanted = &row.bytes[..row.key.len as usize];
    move |(key, bucket)| *key == row.key && bucket.iter().next().is_some_and(|(held, _)| held.starts_with(wanted))
}

fn size(row: &KeyedRow) -> usize {
    row.bytes.len() + 2 * ENTRY_BYTES
}

/// Notes that a side has gained or lost copies of a row.
fn note(journal: &mut Journal, port: u8, key: KeyHash, row: &[u8], counts: RowCounts, weight: i64) {
    journal.note(weight, |out| {
        for value in [port.into(), counts.partners, counts.expires_at, key.len.into()] {
            put_integer(value, out);
        }
        out.extend_from_slice(row);
    });
}

impl Side {
    pub fn new(port: u8) -> Self {
        Self { port, tables: Default::default(), expiring: BTreeMap::new(), bytes: 0 }
    }
    /// The rows that have the key of this one, in the order of their bytes.
    pub fn with_key_of(&self, row: &KeyedRow) -> impl Iterator<Item = KeyedRow> {
        let found = self.tables[row.key.table()].find(row.key.spread(), has_key(row));
        found
            .into_iter()
            .flat_map(|(key, bucket)| bucket.iter().map(|(bytes, _)| KeyedRow { bytes: bytes.clone(), key: *key }))
    }

    /// Gives the counts that the row had, if it is there.
    pub fn add_partners(&mut self, row: &KeyedRow, partners: i64, journal: &mut Journal) -> Option<RowCounts> {
        let held = self.tables[row.key.table()].find_mut(row.key.spread(), has_key(row))?.1.get_mut(&row.bytes)?;
        let before = *held;
        held.partners += partners;
        note(journal, self.port, row.key, &row.bytes, before, -before.weight);
        note(journal, self.port, row.key, &row.bytes, *held, held.weight);
        Some(before)
    }

    /// Gives 1 if the row has appeared, -1 if it has gone, else 0.
    pub fn add(&mut self, row: &KeyedRow, entry: RowCounts, journal: &mut Journal) -> i64 {
        let table = &mut self.tables[row.key.table()];
        if let Some((_, bucket)) = table.find_mut(row.key.spread(), has_key(row)) {
            if let Some(held) = bucket.get_mut(&row.bytes) {
                if held.weight == -entry.weight {
                    self.remove(row, journal);
                    return -1;
                }
                held.weight += entry.weight;
                note(journal, self.port, row.key, &row.bytes, *held, entry.weight);
                return 0;
            }
            self.bytes -= bucket.spare_bytes();
            bucket.insert(row.bytes.clone(), entry);
            self.bytes += bucket.spare_bytes();
        } else {
            // Removed keys use up room too. Left to itself, a table that is over half full would double to get it back.
            if table.len() == table.capacity() && table.len() > 64 {
                let old = std::mem::replace(table, HashTable::with_capacity(table.len() + table.len() / 8));
                for held in old {
                    table.insert_unique(held.0.spread(), held, |held| held.0.spread());
                }
            }
            table.insert_unique(row.key.spread(), (row.key, KeyRows::One(row.bytes.clone(), entry)), |held| {
                held.0.spread()
            });
        }
        self.bytes += size(row);
        note(journal, self.port, row.key, &row.bytes, entry, entry.weight);
        if entry.expires_at != Micros::MAX {
            self.expiring.entry(entry.expires_at).or_default().push(row.clone());
        }
        1
    }

    pub fn remove(&mut self, row: &KeyedRow, journal: &mut Journal) {
        let table = &mut self.tables[row.key.table()];
        let Ok(mut found) = table.find_entry(row.key.spread(), has_key(row)) else { return };
        let (removed, emptied) = match &mut found.get_mut().1 {
            KeyRows::One(held, counts) => ((*held == row.bytes).then_some(*counts), true),
            KeyRows::Many(rows) => (rows.remove(&row.bytes), rows.is_empty()),
        };
        let Some(removed) = removed else { return };
        note(journal, self.port, row.key, &row.bytes, removed, -removed.weight);
        self.bytes -= size(row);
        if emptied {
            self.bytes -= found.remove().0.1.spare_bytes();
            if table.len() < table.capacity() / 8 {
                table.shrink_to(table.len() * 2, |held| held.0.spread());
            }
        }
    }

    pub fn is_due(&self, now: Micros) -> bool {
        self.expiring.first_key_value().is_some_and(|(at, _)| *at <= now)
    }

    pub fn expire(&mut self, now: Micros, journal: &mut Journal) {
        while let Some(due) = self.expiring.first_entry().filter(|due| *due.key() <= now) {
            for row in due.remove() {
                self.remove(&row, journal);
            }
        }
    }

    pub fn note_all(&self, journal: &mut Journal) {
        for (key, bucket) in self.tables.iter().flatten() {
            for (row, counts) in bucket.iter() {
                note(journal, self.port, *key, row, *counts, counts.weight);
            }
        }
    }
}
