//! Counts distinct values: exactly while they are few, and then with HyperLogLog.

use stipule_decode::record::{Fields, put_bytes, put_integer};

use crate::value::{make_room, put_list, put_word, read_flag, read_list, read_word};

const INDEX_BITS: u32 = 11;
/// The standard error is 1.04 over the square root of this, which is 2.3%.
const REGISTERS: usize = 1 << INDEX_BITS;
/// So many hashes take the room of the registers.
const FEW: usize = REGISTERS / size_of::<u64>();
const MAX_RANK: usize = (u64::BITS - INDEX_BITS + 1) as usize;

#[derive(Clone)]
pub enum Distinct {
    /// The hashes, in order.
    Few(Vec<u64>),
    Many(Box<[u8; REGISTERS]>),
}

impl Default for Distinct {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

#[inline]
fn note(registers: &mut [u8; REGISTERS], hash: u64) {
    let rank = (hash << INDEX_BITS | 1 << (INDEX_BITS - 1)).leading_zeros() as u8 + 1;
    let register = &mut registers[(hash >> (u64::BITS - INDEX_BITS)) as usize];
    *register = rank.max(*register);
}

impl Distinct {
    #[inline]
    pub fn add(&mut self, hash: u64) {
        match self {
            Self::Many(registers) => note(registers, hash),
            Self::Few(_) => self.add_to_few(hash),
        }
    }

    fn add_to_few(&mut self, hash: u64) {
        let Self::Few(hashes) = self else { return };
        let Err(place) = hashes.binary_search(&hash) else { return };
        if hashes.len() < FEW {
            make_room(hashes, FEW);
            hashes.insert(place, hash);
            return;
        }
        let mut registers = Box::new([0; REGISTERS]);
        for hash in hashes.iter().copied().chain([hash]) {
            note(&mut registers, hash);
        }
        *self = Self::Many(registers);
    }

    pub fn merge(&mut self, mut other: Self) {
        if self.is_exact() {
            std::mem::swap(self, &mut other);
        }
        match (self, other) {
            (Self::Many(registers), Self::Many(others)) => {
                for (register, other) in registers.iter_mut().zip(*others) {
                    *register = other.max(*register);
                }
            }
            (all, Self::Few(hashes)) => {
                for hash in hashes {
                    all.add(hash);
                }
            }
            (Self::Few(_), Self::Many(_)) => unreachable!("the two have been swapped"),
        }
    }

    pub fn is_exact(&self) -> bool {
        matches!(self, Self::Few(_))
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Few(hashes) => hashes.len() as u64,
            Self::Many(registers) => (estimate(registers).round() as u64).max(FEW as u64 + 1),
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_integer(self.is_exact(), out);
        match self {
            Self::Few(hashes) => put_list(hashes.iter().copied(), out, put_word),
            Self::Many(registers) => put_bytes(&registers[..], out),
        }
    }

    pub fn read(from: &mut Fields<'_>) -> Option<Self> {
        Some(match read_flag(from)? {
            true => Self::Few(read_list(from, read_word)?),
            false => Self::Many(Box::new(from.bytes()?.try_into().ok()?)),
        })
    }
}

/// Ertl's estimator, which needs no table of biases. His term for full registers is left out, since none fills.
fn estimate(registers: &[u8; REGISTERS]) -> f64 {
    let mut with_rank = [0_u32; MAX_RANK + 1];
    for rank in registers {
        with_rank[usize::from(*rank).min(MAX_RANK)] += 1;
    }
    let all = REGISTERS as f64;
    let of_ranks = with_rank[1..].iter().rev().fold(0.0, |sum, count| (sum + f64::from(*count)) / 2.0);
    let mut power = f64::from(with_rank[0]) / all;
    let mut of_empty = power;
    for doubling in 0..32 {
        power *= power;
        of_empty += power * 2_f64.powi(doubling);
    }
    all * all / (2.0 * std::f64::consts::LN_2 * (of_ranks + all * of_empty))
}
