use std::io::Write;
use std::sync::atomic::Ordering;

use super::*;

/// Each message as `offset:text`, and the error if there is one.
fn drain(mut source: FileSource) -> Vec<String> {
    let mut seen = Vec::new();
    loop {
        match source.read() {
            Ok(Some(reading)) => seen.extend(reading.batches.iter().flat_map(listing)),
            Ok(None) => return seen,
            Err(error) => return [seen, vec![error.to_string()]].concat(),
        }
        assert!(source.window.bytes.len() <= source.window.message_bytes + 2 * CHUNK_BYTES);
    }
}

fn listing(batch: &RawBatch) -> Vec<String> {
    assert!(batch.len() <= CHUNK_MESSAGES);
    let text = |message| match &batch.payloads[message] {
        Payload::TooLarge(bytes) => format!("{bytes} bytes"),
        _ => String::from_utf8_lossy(batch.payload(message).unwrap()).into_owned(),
    };
    (0..batch.len()).map(|message| format!("{}:{}", batch.offsets[message], text(message))).collect()
}

fn read_file(content: &[u8], limits: &Limits) -> Vec<String> {
    let mut file = tempfile::Builder::new().suffix("-input").tempfile().unwrap();
    file.write_all(content).unwrap();
    let source = FileSource::open(file.path(), "orders", limits).unwrap();
    let (consumed, total) = source.progress();
    let seen = drain(source);
    assert_eq!((consumed.load(Ordering::Relaxed), total), (content.len() as u64, Some(content.len() as u64)));
    seen
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn layouts_are_told_apart_however_the_file_was_saved() {
    let cases: &[(&str, &[&str])] = &[
        ("", &[]),
        ("{\"a\":1}\r\n\r\n  \n{\"a\":\"é\"}", &["1:{\"a\":1}", "4:{\"a\":\"é\"}"]),
        ("\u{feff}{}\n", &["1:{}"]),
        ("[1, 2]\n{}\n", &["1:[1, 2]", "2:{}"]),
        ("[1, 2]\n", &["1:[1, 2]"]),
        ("[{}]\n{}\n", &["1:[{}]", "2:{}"]),
        ("{\"a\":\n{}\n", &["1:{\"a\":", "2:{}"]),
        ("{\"a\":1,\n{}\n{}", &["1:{\"a\":1,", "2:{}", "3:{}"]),
        ("[]", &[]),
        (r#"[{"a":"]\"},"}, 5 ,[{}],"x"]"#, &[r#"1:{"a":"]\"},"}"#, "2:5 ", "3:[{}]", "4:\"x\""]),
        ("\u{feff}\n[\r\n {\n \"a\": 1\n },\n {}\n]\n", &["1:{\n \"a\": 1\n }", "2:{}"]),
        ("[{}\n,{}\n]", &["1:{}", "2:{}"]),
        ("{\n \"a\": 1\n}\n{\n \"a\": 2\n}", &["1:{\n \"a\": 1\n}", "2:{\n \"a\": 2\n}"]),
    ];
    for (text, expected) in cases {
        let (first, second) = text.as_bytes().split_at(text.len() / 2);
        let zstd = |part| zstd::encode_all(part, 1).unwrap();
        let marked = format!("\u{feff}{}", text.trim_start_matches('\u{feff}'));
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
        let plain = text.as_bytes().to_vec();
        let wide = gzip(&utf16(u16::to_be_bytes));
        for content in [
            plain,
            [gzip(first), gzip(second)].concat(),
            [zstd(first), zstd(second)].concat(),
            utf16(u16::to_le_bytes),
            wide,
        ] {
            assert_eq!(read_file(&content, &Limits::default()), *expected, "{text:?}");
        }
    }
}

#[test]
fn messages_cross_chunks_and_huge_ones_are_not_held() {
    let limits = Limits { message_bytes: CHUNK_BYTES * 3 / 2, ..Limits::default() };
    let message = |bytes: usize| format!("{{\"a\":\"{}\"}}", "x".repeat(bytes - 8));
    let large = message(limits.message_bytes);
    let huge = message(5 * CHUNK_BYTES);
    let expected = ["1:{}".to_owned(), format!("2:{large}"), format!("3:{} bytes", huge.len()), "4:{}".to_owned()];
    for text in [format!("{{}}\n{large}\n{huge}\n{{}}"), format!("[{{}},{large},{huge},{{}}]")] {
        assert!(read_file(text.as_bytes(), &limits) == expected);
    }
    assert_eq!(read_file(huge.as_bytes(), &limits), [format!("1:{} bytes", huge.len())]);
}

#[test]
fn tiny_messages_come_in_several_batches() {
    let expected: Vec<_> = (1..=2 * CHUNK_MESSAGES).map(|number| format!("{number}:{{}}")).collect();
    let (lines, array) = ("{}\n".repeat(expected.len()), format!("[{}]", vec!["{}"; expected.len()].join(",")));
    assert!(read_file(lines.as_bytes(), &Limits::default()) == expected);
    assert!(read_file(array.as_bytes(), &Limits::default()) == expected);
    let packed = gzip(lines.as_bytes());
    let seen = read_file(&packed[..packed.len() - 1], &Limits::default());
    assert!(seen[..expected.len()] == expected && seen[expected.len()].contains("cut short"));
}

#[test]
fn a_file_that_is_cut_short_is_an_error_after_its_whole_messages() {
    let gzip = gzip(b"{}\n{}\n");
    let zstd = zstd::encode_all(&b"{}\n{}\n"[..], 1).unwrap();
    for (content, cause) in [
        (&gzip[..gzip.len() - 4], "gzip archive is cut short"),
        (&zstd[..zstd.len() - 1], "zstd archive is cut short"),
        (b"[{},\n{\"a\":", "at record 2"),
        (b"[\n{}]\n[]", "after record 1"),
        (b"{\n}\n{\n", "record 2 is not closed"),
    ] {
        let seen = read_file(content, &Limits::default());
        assert!(seen.last().is_some_and(|error| error.contains("-input: ") && error.contains(cause)), "{seen:?}");
        assert!(seen[0].starts_with("1:{"), "{seen:?}");
    }
}

#[test]
fn a_slow_pipe_hands_over_what_it_has() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut source = FileSource::new("pipe".into(), Input::piped(reader).unwrap(), "orders", &Limits::default());
    writer.write_all(b"{\"a\":1}\n{\"a\"").unwrap();
    let first = (0..1_000).find_map(|_| source.read().unwrap().unwrap().batches.pop()).unwrap();
    assert_eq!(listing(&first), ["1:{\"a\":1}"]);
    writer.write_all(b":2}").unwrap();
    drop(writer);
    assert_eq!(drain(source), ["2:{\"a\":2}"]);
}
