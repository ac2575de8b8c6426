//! The floor for any checker of JSON Lines: validate each line with sonic-rs, and keep nothing.

use std::fs::File;
use std::io::{self, Read};
use std::process::ExitCode;

use serde::de::IgnoredAny;

const CHUNK_BYTES: u64 = 1 << 20;

/// The messages of a file, and how many of them are not JSON.
fn count(path: &str) -> io::Result<(u64, u64)> {
    let mut file = File::open(path)?;
    let (mut chunk, mut messages, mut damaged) = (Vec::new(), 0, 0);
    loop {
        let ended = (&mut file).take(CHUNK_BYTES).read_to_end(&mut chunk)? == 0;
        if ended {
            chunk.push(b'\n');
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &chunk) {
            let line = &chunk[start..end];
            if !line.trim_ascii_start().is_empty() {
                messages += 1;
                damaged += u64::from(sonic_rs::from_slice::<IgnoredAny>(line).is_err());
            }
            start = end + 1;
        }
        if ended {
            return Ok((messages, damaged));
        }
        chunk.drain(..start);
    }
}

fn main() -> ExitCode {
    let Some(path) = std::env::args().nth(1) else {
        eprintln!("usage: parse-only FILE");
        return ExitCode::from(2);
    };
    match count(&path) {
        Ok((messages, damaged)) => {
            println!(r#"{{"messages": {messages}, "violations": {{"decode": {damaged}}}}}"#);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("cannot read {path}: {error}");
            ExitCode::from(2)
        }
    }
}
