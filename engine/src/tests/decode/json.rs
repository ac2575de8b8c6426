use ColumnType::{Bigint, Boolean, Bytes, Date, Double, Int, Json, Time, Timestamp};
use stipule_decode::{NullMeans, ValueEncoding};

use super::*;

fn encoded(kind: ColumnType, encoding: ValueEncoding) -> Column {
    Column { encoding, ..column("v", kind) }
}

/// Each case is a value and what is stored, or `!` and a part of the explanation.
#[track_caller]
fn assert_values(column: Column, cases: &[(&str, &str)]) {
    let decoder = decoder(stream(vec![column]));
    for (value, expected) in cases {
        let message = format!(r#"{{"v":{value}}}"#);
        if let Some(part) = expected.strip_prefix('!') {
            assert_outcomes(&decoder, &[(&message, "- type:v")]);
            let explanation = explanation(&decoder, &message);
            assert!(explanation.contains(part), "{value}: {explanation}");
        } else {
            assert_outcomes(&decoder, &[(format!("{message:60}"), *expected), (message, *expected)]);
        }
    }
}

#[test]
#[rustfmt::skip]
fn numbers_are_exact() {
    assert_values(column("v", Int), &[
        ("7", "7"), ("7.0", "7"), ("70e-1", "7"), ("-0", "0"), ("0e999999999999999999999", "0"),
        ("-2147483648", "-2147483648"), ("2147483648", "!wider type bigint"), ("7.5", "!decimal(11,1)"),
        ("\"7\"", "!`encoding: string`"), ("true", "!v must be an int, but is a boolean"), ("[7]", "!an array"),
    ]);
    assert_values(column("v", Bigint), &[
        ("9223372036854775807", "9223372036854775807"), ("-9223372036854775808", "-9223372036854775808"),
        ("9223372036854775808", "!too large"), ("1e400", "!too large"), ("1e-400", "!fraction"),
        ("1.00000000000000000000000000000000000000000000000", "1"),
        ("1.00000000000000000000000000000000000000000000001", "!fraction"),
    ]);
    assert_values(column("v", decimal(10, 2)), &[
        ("19.99", "19.99"), ("19.990", "19.99"), ("1e3", "1000.00"), ("-0.5", "-0.50"), ("99999999.99", "99999999.99"),
        ("19.999", "!decimal(11,3)"), ("100000000", "!decimal(11,2)"), ("\"19.99\"", "!`encoding: string`"),
    ]);
    let nines = "9".repeat(38);
    assert_values(column("v", decimal(38, 0)), &[(&nines, &nines), ("1e38", "!double")]);
    assert_values(encoded(decimal(10, 2), ValueEncoding::String), &[
        ("\"19.99\"", "19.99"), ("\"$19.99\"", "!no number"), ("\"\"", "!no number"), ("19.99", "!no `encoding`"),
    ]);
    assert_values(column("v", Double), &[
        ("1", "1.0"), ("-0.0", "0.0"), ("-1e-999", "0.0"), ("0.1", "0.1"), ("1e999", "!too large"), ("\"NaN\"", "!string"),
    ]);
    assert_values(list("v", column("", Double)), &[("[-0.0,-0.0,-0.0,-0.0]", "[0.0, 0.0, 0.0, 0.0]")]);
}

#[test]
#[rustfmt::skip]
fn times_are_exact() {
    assert_values(column("v", Timestamp), &[
        ("\"2026-03-01T10:00:00Z\"", "2026-03-01T10:00:00Z"), ("\"2026-03-01T10:00\"", "2026-03-01T10:00:00Z"),
        ("\"2026-03-01 10:00:00.123456789+05:30\"", "2026-03-01T04:30:00.123456Z"),
        ("\"2026-03-01T10:00:00.12-0100\"", "2026-03-01T11:00:00.120Z"), ("\"20260301T100000+01\"", "2026-03-01T09:00:00Z"),
        ("\"9999-12-31T23:59:59Z\"", "9999-12-31T23:59:59Z"), ("\"2016-12-31T23:59:60Z\"", "2016-12-31T23:59:59.999999Z"),
        ("\"2026-02-30T00:00:00Z\"", "!ISO 8601"), ("\"2026-03-01T24:00:00Z\"", "!ISO 8601"),
        ("\"2026-03-01T10:00:00.Z\"", "!ISO 8601"), ("\"2026-03-01\"", "!type date"),
        ("1772359200000", "!`encoding: epoch_millis`"),
    ]);
    assert_values(Column { timezone: Some(chrono_tz::Europe::Berlin), ..column("v", Timestamp) }, &[
        ("\"2026-07-01T12:00:00\"", "2026-07-01T10:00:00Z"), ("\"2026-07-01T12:00:00Z\"", "2026-07-01T12:00:00Z"),
        ("\"2026-10-25T02:30:00\"", "2026-10-25T00:30:00Z"), ("\"2026-03-29T02:30:00\"", "!skip"),
    ]);
    assert_values(encoded(Timestamp, ValueEncoding::EpochSeconds), &[
        ("1772359200.5", "2026-03-01T10:00:00.500Z"), ("1772359200000", "!finer `encoding`"),
        ("\"2026-03-01T10:00:00Z\"", "!no `encoding`"),
    ]);
    assert_values(encoded(Timestamp, ValueEncoding::EpochMillis), &[("1772359200001", "2026-03-01T10:00:00.001Z")]);
    assert_values(encoded(Timestamp, ValueEncoding::EpochNanos), &[("-1", "1969-12-31T23:59:59.999999Z")]);
    assert_values(encoded(Timestamp, ValueEncoding::Formatted("%d/%m/%Y %H".into())), &[
        ("\"01/03/2026 10\"", "2026-03-01T10:00:00Z"), ("\"30/02/2026 10\"", "!%d/%m/%Y"),
    ]);
    assert_values(column("v", Date), &[
        ("\"2024-02-29\"", "2024-02-29"), ("\"0001-01-01\"", "0001-01-01"), ("\"2026-02-29\"", "!YYYY"), ("5", "!epoch_days"),
    ]);
    assert_values(encoded(Date, ValueEncoding::EpochDays), &[("-1", "1969-12-31"), ("1.5", "!fraction")]);
    assert_values(encoded(Date, ValueEncoding::Formatted("%Y-%m".into())), &[("\"2026-03\"", "2026-03-01")]);
    assert_values(column("v", Time), &[("\"10:15:30.25\"", "10:15:30.250"), ("\"25:00:00\"", "!HH:MM:SS")]);
}

#[test]
fn every_date_agrees_with_chrono() {
    for (year, month, day) in
        (0..=9999).step_by(25).chain(1968..1973).flat_map(|y| (0..14 * 33).map(move |i| (y, i / 33, i % 33)))
    {
        let expected = chrono::NaiveDate::from_ymd_opt(year, month, day).map(|date| date.to_epoch_days());
        assert_eq!(stipule_decode::value::time::date(format!("{year:04}-{month:02}-{day:02}").as_bytes()), expected);
    }
}

#[test]
#[rustfmt::skip]
fn other_values() {
    assert_values(column("v", ColumnType::String), &[(r#""é\u00e9\ud83d\ude00\/""#, "éé😀/"), ("5", "!an integer")]);
    assert_values(column("v", Boolean), &[("true", "true"), ("false", "false"), ("1", "!"), ("\"true\"", "!")]);
    assert_values(column("v", Bytes), &[("\"aGk=\"", "6869"), ("\"-_8\"", "fbff"), ("\"h i\"", "!base64")]);
    assert_values(column("v", Json), &[(r#"{ "a b": [1.10, null] }"#, r#"{"a b":[1.10,null]}"#), ("null", "-")]);
    assert_values(Column { null_means: NullMeans::WrongType, ..column("v", Int) }, &[("null", "!but is null")]);
    assert_values(required(Column { null_means: NullMeans::Value, ..column("v", Int) }), &[("null", "-")]);
}

#[test]
fn a_message_is_kept_whole_or_not_at_all() {
    let lines = list("l", object("", vec![required(column("s", Int))]));
    let decoder = decoder(stream(vec![required(column("id", Int)), lines, list("n", required(column("", Int)))]));
    let cases: &[(&[u8], &str)] = &[
        (br#"{"id":1,"l":[{"s":1},null,{},{}]}"#, "1 [{s: 1}, -, {s: -}, {s: -}] - required:l[].s"),
        (br#"{"id":"x","u":1,"l":[{"s":2},{"s":"#, "decode:"),
        (br#"3}]}"#, "decode:"),
        (br#"{"id":"x","\u0069d":2,"l":[{"u":1}],"l":[]}"#, "2 [] -"),
        (br#"{"id":2,"id":null,"n":[1,null]}"#, "- - [1, -] required:id required:n[]"),
        (br#"{"ID":1,"ID":2,"id":true}"#, "- - - type:id undeclared:ID"),
        (b"\xef\xbb\xbf {\"id\" : 3 }\r\n", "3 - -"),
        (br#"{"id":3} x"#, "decode:"),
        (br#"{"id":3,}"#, "decode:"),
        (br#"{"id":03}"#, "decode:"),
        (br#"{"id":3,"u":"\ud800"}"#, "decode:"),
        (b"{\"id\":3,\"u\":[\"\xff\"]}", "decode:"),
        (b"[1, 2]", "decode:"),
        (b"", "decode:"),
    ];
    assert_outcomes(&decoder, cases);
    assert_eq!(
        explanation(&decoder, r#"{"id": NaN}"#),
        "the message is not JSON: expected a value at byte 8, but found `NaN}`"
    );
}

#[test]
fn limits_hold() {
    let limits = Limits { nesting_depth: 70, unknown_fields: 2, message_bytes: 300_000, ..Limits::default() };
    let spec = StreamSpec { undeclared: Undeclared::Forbid, ..stream(vec![column("v", Boolean)]) };
    let decoder = Decoder::new(Arc::new(spec), &limits).unwrap();
    let nested = |depth: usize| format!(r#"{{"v":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert_outcomes(&decoder, &[(nested(70), "- type:v"), (nested(71), "decode:"), (nested(100_000), "decode:")]);
    assert!(explanation(&decoder, nested(71)).contains("limit of 70"));
    assert!(explanation(&decoder, nested(200_000)).contains("limit of 300000"));
    let cases = [
        (r#"{"a":1,"b":1,"c":1,"d":1}"#, "- forbidden: undeclared:(others) undeclared:a undeclared:b"),
        (r#"{"e":1,"a":1}"#, "- forbidden: undeclared:(others) undeclared:a"),
    ];
    assert_outcomes(&decoder, &cases);
    let observed = decoder.decode(&batch(&[cases[1].0])).unwrap().findings.observed;
    assert_eq!(observed.iter().flatten().collect::<Vec<_>>(), ["e, a"]);
}

#[test]
fn sensitive_values_are_never_shown() {
    let secret = |name, kind| Column { sensitive: true, ..column(name, kind) };
    let user = object("user", vec![secret("mail", ColumnType::String), column("age", Int)]);
    let home = secret("home", ColumnType::Struct(vec![column("zip", Int)], Undeclared::Note));
    let decoder = decoder(stream(vec![user, home, list("pins", secret("", Int))]));
    for (message, shown) in [
        (
            r#"{"user": {"mail": "secret", "m\u0061il": ["secret"], "age": 7}}"#,
            r#"{"user":{"mail":"***","m\u0061il":"***","age":7}}"#,
        ),
        (r#"{"user": "secret", "Mail": "secret"}"#, r#"{"user":"***","Mail":"***"}"#),
        (r#"{"home": {"zip": "secret"}, "pins": [1, "secret", null]}"#, r#"{"home":"***","pins":["***","***",null]}"#),
        (r#"{"user": secret}"#, "***"),
        (r#"["secret"]"#, "***"),
    ] {
        assert_eq!(decoder.show(message.as_bytes(), None), shown);
        let findings = decoder.decode(&batch(&[message])).unwrap().findings;
        assert!(!format!("{:?}{:?}", findings.observed, findings.explanations).contains("secret"), "{message}");
    }
}

#[test]
fn payloads_are_shown_compact_and_short() {
    let limits = Limits { payload_bytes: 12, ..Limits::default() };
    let decoder = Decoder::new(Arc::new(stream(Vec::new())), &limits).unwrap();
    assert_eq!(decoder.show(br#"{ "a": [1, 2] }"#, None), r#"{"a":[1,2]}"#);
    assert_eq!(decoder.show(r#"{"a": "xéééé"}"#.as_bytes(), None), r#"{"a":"xéé…"#);
    assert_eq!(decoder.show(b"\x1b[2J\xff", None), "\\u001b[2J\u{fffd}");
}
