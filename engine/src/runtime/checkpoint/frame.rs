//! Frames, which have a length and a checksum, and the records in them.

use std::io::{self, Read, Write};

use stipule_decode::record::{Fields, put_bytes, put_integer};

use crate::data::row::EncodedRows;
use crate::state::keys::damaged;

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

pub fn put_records(rows: &EncodedRows, out: &mut Vec<u8>) {
    for (record, weight) in rows.iter() {
        put_integer(weight, out);
        put_bytes(record, out);
    }
}

pub fn read_records(bytes: &[u8]) -> io::Result<EncodedRows> {
    let mut rows = EncodedRows::default();
    let mut fields = Fields(bytes);
    while !fields.0.is_empty() {
        let (weight, record) = fields.integer().zip(fields.bytes()).ok_or_else(|| damaged("a record is cut short"))?;
        rows.push(record, weight);
    }
    rows.shrink();
    Ok(rows)
}
