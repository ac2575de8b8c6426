//! Writes JSON Lines whose `id` is a key that looks random, far faster than they can be checked.
//!
//! `keys bigint|uuid FIRST COUNT` writes the keys from number FIRST on. Each 10,000th message repeats an earlier one.

use std::io::{BufWriter, Write};

const REPEAT_EVERY: u64 = 10_000;

/// SplitMix64, which gives no two numbers the same result.
fn mix(number: u64) -> u64 {
    let bits = number.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}

fn uuid(key: u64) -> [u8; 38] {
    let mut bits = u128::from(mix(key)) << 64 | u128::from(key);
    let mut text = *b"\"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx\"";
    for digit in text.iter_mut().filter(|digit| **digit == b'x') {
        *digit = b"0123456789abcdef"[bits as usize & 15];
        bits >>= 4;
    }
    text
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [kind, first, count] = &arguments[..] else { return Err("usage: keys bigint|uuid FIRST COUNT".into()) };
    let first: u64 = first.parse()?;
    let is_uuid = kind == "uuid";
    let mut out = BufWriter::with_capacity(1 << 20, std::io::stdout().lock());
    let mut digits = itoa::Buffer::new();
    for place in 1..=count.parse::<u64>()? {
        let mut number = place;
        while number % REPEAT_EVERY == 0 {
            number = 1 + mix(number) % (number - 1);
        }
        let key = mix(first + number);
        out.write_all(b"{\"id\":")?;
        if is_uuid {
            out.write_all(&uuid(key))?;
        } else {
            out.write_all(digits.format(key.cast_signed()).as_bytes())?;
        }
        out.write_all(b"}\n")?;
    }
    Ok(out.flush()?)
}
