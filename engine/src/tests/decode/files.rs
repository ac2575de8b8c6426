//! CSV, Avro and Parquet files, from their bytes to rows.

use std::path::Path;

use ColumnType::{Bigint, Boolean, Int, Json, Timestamp};
use arrow::array::{
    ArrayRef, Decimal128Array, Int32Builder, ListArray, MapBuilder, RecordBatch, StringArray, StringBuilder,
    TimestampNanosecondArray, UInt64Array,
};
use arrow::datatypes::Int32Type;
use stipule_decode::WriterSchema;
use stipule_source::{FileSource, Source};

use super::*;

/// Each message's offset and outcome, then the error if there is one.
fn read_path(decoder: &Decoder, path: &Path) -> Vec<String> {
    let mut seen = Vec::new();
    let result = FileSource::open(path, "file", &decoder.limits).and_then(|mut source| {
        while let Some(reading) = source.read()? {
            for raw in reading.batches {
                let decoded = decoder.decode(&raw).unwrap();
                seen.extend(
                    (0..raw.len()).map(|message| format!("{}: {}", raw.offsets[message], outcome(&decoded, message))),
                );
                assert!(raw.payload(0).is_none_or(|payload| decoder.show(payload, None).starts_with(['{', '['])));
            }
        }
        Ok(())
    });
    if let Err(error) = result {
        seen.push(error.to_string().split_once(": ").unwrap().1.to_owned());
    }
    seen
}

fn read(decoder: &Decoder, name: &str, content: impl AsRef<[u8]>) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    read_path(decoder, &folder.path().join(name))
}

#[test]
fn csv_is_read_as_spreadsheets_save_it() {
    let decoder = decoder(stream(vec![required(column("id", Int)), column("note", ColumnType::String)]));
    let cases: &[(&[u8], &[&str])] = &[
        (b"id,note\n1,007\n2,", &["2: 1 007", "3: 2 -"]),
        (b"\xef\xbb\xbfID; Note\r\n\r\n1;\"a;\"\"b\"\"\r\nc\"\r\n;\r\n2;d\r\n", &["3: 1 a;\"b\"\r\nc", "6: 2 d"]),
        (b"sep=|\nid|note\n1|a,b,c\n", &["3: 1 a,b,c"]),
        (b"id\tnote\tx\r1\t5\" nail\ty\r", &["2: 1 5\" nail undeclared:x"]),
        (
            b"id,note\n1.5,a\n,a\n1\n1,\xe9\n3,a\n",
            &["2: - a type:id", "3: - a required:id", "4: decode:", "5: decode:", "6: 3 a"],
        ),
        (b"id,note\n1,a\n2,\"b\n3,c\n", &["2: 1 a", "a quote in the row on line 3 is never closed"]),
        (b"id,id\n1,2\n", &["its first row must name the columns, but column 2 repeats a name"]),
        (b"id,note", &[]),
    ];
    for ((content, expected), name) in cases.iter().flat_map(|case| [(case, "a.CSV"), (case, "unnamed")]) {
        assert_eq!(read(&decoder, name, content), *expected, "{}", content.escape_ascii());
    }
    let many = read(&decoder, "a.csv", format!("id,note\n{}", format!("1,{}\n", "x".repeat(9_000)).repeat(300)));
    assert!(many.len() == 300 && many[299] == format!("301: 1 {}", "x".repeat(9_000)));
    let small = Decoder::new(decoder.stream, &Limits { message_bytes: 100, ..Limits::default() }).unwrap();
    assert_eq!(read(&small, "a.csv", format!("id,note\n1,{}\n2,b", "x".repeat(20_000))), ["2: decode:", "3: 2 b"]);
}

#[test]
fn a_cell_is_read_as_the_type_of_its_column() {
    let home = object("home", vec![required(column("zip", Int)), column("ok", Boolean)]);
    let decoder = decoder(stream(vec![
        column("price", decimal(20, 2)),
        column("at", Timestamp),
        home,
        list("tags", column("", Int)),
    ]));
    let content = "price,at,home.zip,home.ok,tags\n123456789012345678.90,2026-03-01 10:00:00,1,TRUE,\"[1, 2]\"\n\"1,999\",,,yes,x\n1,,,,\n";
    let expected = [
        "2: 123456789012345678.90 2026-03-01T10:00:00Z {zip: 1, ok: true} [1, 2]",
        "3: - - {zip: -, ok: -} - required:home.zip type:home.ok type:price type:tags",
        "4: 1.00 - - -",
    ];
    assert_eq!(read(&decoder, "a.csv", content), expected);
}

#[test]
fn an_avro_container_brings_its_schema() {
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"n","type":"long"}]}"#;
    let sync = "'0123456789abcdef'";
    let file =
        hex(&format!("'Obj' 01 02 16 'avro.schema' 84 01 '{schema}' 00 {sync} 04 04 02 04 {sync} 02 02 06 {sync}"));
    let writer_schema = Some(WriterSchema::Avro(schema.replace("long", "string").into()));
    let decoder = decoder(StreamSpec { writer_schema, ..stream(vec![column("n", Bigint)]) });
    assert_eq!(read(&decoder, "a", &file), ["1: 1", "2: 2", "3: 3"]);
    assert_eq!(read(&decoder, "a", &file[..file.len() - 1]), ["1: 1", "2: 2", "the block after record 2 is cut short"]);
    assert_eq!(read(&decoder, "a", &file[..20]), ["its header is cut short"]);

    // The first two records as Python's `bz2` and `lzma` pack them, after their length.
    let bzip2 = "4a 42 5a 68 39 31 41 59 26 53 59 4c be 73 51 00 00 00 40 00 14 00 20 00 21 00 82 b1 77 24 53 85 09 \
         04 cb e7 35 10";
    let xz = "78 fd 37 7a 58 5a 00 00 04 e6 d6 b4 46 02 00 21 01 16 00 00 00 74 2f e5 a3 01 00 01 02 04 00 00 00 \
         ae e6 64 17 37 7d 12 90 00 01 1a 02 dc 2e a5 7e 1f b6 f3 7d 01 00 00 00 00 04 59 5a";
    for (codec, block) in [("0a 'bzip2'", bzip2), ("04 'xz'", xz)] {
        let header = format!("'Obj' 01 04 16 'avro.schema' 84 01 '{schema}' 14 'avro.codec' {codec} 00 {sync}");
        let mut file = hex(&format!("{header} 04 {block} {sync}"));
        assert_eq!(read(&decoder, "a", &file), ["1: 1", "2: 2"]);
        let damaged = file.len() - 30;
        file[damaged] ^= 0xff;
        assert_eq!(read(&decoder, "a", &file), ["the block after record 0 cannot be unpacked"]);
    }
}

#[test]
fn parquet_keeps_its_digits() {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    map.keys().append_value("k");
    map.values().append_null();
    for is_valid in [true, false] {
        map.append(is_valid).unwrap();
    }
    let arrays: [(&str, ArrayRef); 6] = [
        (
            "price",
            Arc::new(
                Decimal128Array::from(vec![-12_345_678_901_234_567_890_120, 1_285])
                    .with_precision_and_scale(30, 3)
                    .unwrap(),
            ),
        ),
        ("big", Arc::new(UInt64Array::from(vec![128, u64::MAX]))),
        ("text", Arc::new(StringArray::from(vec![None, Some("7")]))),
        ("at", Arc::new(TimestampNanosecondArray::from(vec![1_999, -1]).with_timezone("UTC"))),
        (
            "list",
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), Some(Vec::new())])),
        ),
        ("map", Arc::new(map.finish())),
    ];
    let rows = RecordBatch::try_from_iter(arrays).unwrap();
    let mut file = Vec::new();
    let mut writer = parquet::arrow::ArrowWriter::try_new(&mut file, rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();
    let scalars =
        [column("price", decimal(30, 2)), column("big", Bigint), column("text", Int), column("at", Timestamp)];
    let decoder =
        decoder(stream(scalars.into_iter().chain([list("list", column("", Int)), column("map", Json)]).collect()));
    let expected = [
        r#"1: -12345678901234567890.12 128 - 1970-01-01T00:00:00.000001Z [1, -] {"k":null}"#,
        "2: - - - 1969-12-31T23:59:59.999999Z [] - type:big type:price type:text",
    ];
    assert_eq!(read(&decoder, "a", &file), expected);
    assert!(read(&decoder, "a", &file[..file.len() - 9])[0].contains("Parquet"));
}

#[test]
#[ignore = "reads Avro's own data files from the folder in STIPULE_CORPORA"]
fn avro_files_decode_to_their_known_content() {
    let folder = Path::new(&std::env::var("STIPULE_CORPORA").unwrap()).join("avro/apache/data");
    let weather =
        decoder(stream(vec![column("station", ColumnType::String), column("time", Bigint), column("temp", Int)]));
    let rows = |name: &str| {
        let mut rows: Vec<_> = read_path(&weather, &folder.join(name)).iter().map(|row| row[3..].to_owned()).collect();
        rows.sort();
        rows
    };
    assert_eq!(rows("weather.json").len(), 5);
    for name in ["weather", "weather-sorted", "weather-snappy", "weather-zstd", "weather-deflate"] {
        assert_eq!(rows(&format!("{name}.avro")), rows("weather.json"), "{name}");
    }
    let any = decoder(StreamSpec { undeclared: Undeclared::Ignore, ..stream(Vec::new()) });
    for name in ["simple", "withUnion"] {
        let rows = read_path(&any, &folder.join(format!("schemas/{name}/data.avro")));
        assert!(!rows.is_empty() && rows.iter().all(|row| row.ends_with(": ")), "{rows:?}");
    }
}
