//! Frames, which have a length and a checksum.

use std::io::{self, Read, Write};

use crate::state::error::damaged;

fn checksum(length: [u8; 8], bytes: &[u8]) -> [u8; 4] {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&length);
    checksum.update(bytes);
    checksum.finalize().to_le_bytes()
}

pub fn write_frame(bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
    let length = (bytes.len() as u64).to_le_bytes();
    out.write_all(&length)?;
    out.write_all(&checksum(length, bytes))?;
    out.write_all(bytes)
}

pub fn read_frame(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    let mut expected = [0; 4];
    let mut bytes = Vec::new();
    input.read_exact(&mut length)?;
    input.read_exact(&mut expected)?;
    input.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    if checksum(length, &bytes) == expected { Ok(bytes) } else { Err(damaged("a checksum is wrong")) }
}
