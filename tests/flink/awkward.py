"""Messages for awkward.yaml: each of many awkward values in every field, mixtures of them, and damaged messages."""

import json
import random

words = str.split

NUMBERS = words("""
    0 -0 -0.0 1 -1 2 7 7.0 7e0 70e-1 7.5 8 0.3 0.1 -0.1 19.99 19.990 19.999 1e3 1000.5 1000.55 99999999.99 100000000
    2147483647 2147483648 -2147483648 -2147483649 9223372036854775807 9223372036854775808 -9223372036854775808 1e27
    1e28 1e308 1e309 1e-400 0e999999999999 1e99999999999999999999 1772359200000 253402300800000 -0.0001
""")
NUMBERS += ["7." + "0" * 300, "7." + "0" * 300 + "1", "1" + "0" * 300 + "e-300"]
TEXTS = words("""
    a b A 7 +7 007 .5 5. 1e2 19.99 NaN 1d true ß 😀 😀😀😀😀 ｚｚ QQ== QQ= QQ QR== QUI QUI= QUI== QUJD -_8 +_8 Q = ABC-12
    ABC-1 abc-12 ABC-１２ a-é{ AXB 2026-03-01 2026-02-30 2024-02-29 1900-02-29 0000-01-01 2026-3-1
    2026-03-01T10:00:00Z 2026-03-01t10:00:00z 2026-03-01T10:00 2026-03-01T10:00:00,5+01
    2026-03-01T10:00:00.1234567-0130 20260301T100000Z 2026-03-01T24:00:00Z 2026-06-30T23:59:60Z 2026-06-30T22:59:60Z
    2026-06-30T15:59:60-08:00 2026-03-29T02:30:00 2026-10-25T02:30:00 2026-10-25T02:50:00 2026-03-01T10:00:00+24:00
    2026-03-01T10:00:00. 2025-12-31T23:59:59.9999999Z 10:00 10:00:00 08:59:59.999999 10:00:00Z 18:00:00+02:00
    10:00:00+02 23:59:60Z 10:60:00 ann@example.org a..b@c.d a@b a@-b.c a@b-.c "a@b"@c.d a@[127.0.0.1] a@[IPv6:::1]
    a@[1.2.3] é@b.c a@b. 123e4567-e89b-12d3-A456-426614174000 123e4567e89b12d3a456426614174000
    01ARZ3NDEKTSV4RRFFQ69G5FAV 81ARZ3NDEKTSV4RRFFQ69G5FAV 01ARZ3NDEKTSV4RRFFQ69G5FAU http://u:p@example.org:80/a?b#c
    http://[::1]/ http://[v1.a]/ http://a:b/ http://a/%zz http://a/%20 urn:a:b //a/b /a a:b#c#d 1a:b ./a:b ?q
    http://a/[b] 1.2.3.4 1.2.3.04 256.1.1.1 :: ::1 1::2::3 1:2:3:4:5:6:7:8 1:2:3:4:5:6:7:: ::1.2.3.4
    1:2:3:4:5:6:7::8 1:2:3:4:5:6:1.2.3.4 12345:: ::1%eth0 P1Y2M3DT4H5M6S P1W P PT P1YT P1Y3D PT1H2S PT0S P1.5D
    P1WT1H DE
""")
TEXTS += [
    "",
    " a ",
    "ABC-12\n",
    "x\u00a0y z",
    "\n y",
    "it's; -- /* é",
    "2026-03-01 10:00:00",
    "a" * 65 + "@b.c",
    "\x00",
]
OTHERS = words("""
    null true false [] {} [1] [null] [{}] [{"n":1}] [{"n":1},{"n":1.0}] [{"n":0},{"n":"1"},{"n":10,"m":2}] {"a":1}
    {"a":2,"a":1} {"a":1,"b":"2"} {"country":"DE"} {"country":"DE","street":0} {"country":7,"street":"hush"}
    {"country":"FRA","street":5,"zip":"hush"} {"country":null} "\\u0061"
""")
VALUES = [*NUMBERS, *(json.dumps(text, ensure_ascii=False) for text in TEXTS), *OTHERS]
FIELDS = words("""
    i j b d e q x flag s t raw any ts local millis day days clock secret uuid ulid uri link v4 v6 on_day at_time
    instant span place person lines anys tags
""")
FIELDS += ["odd'; `$plan$`"]

ODD = words("""
    null [] 7 "hush" {} { {"id":1 {"id":1,} {"id":1}x {'id':1} {"id":01} {"id":1.} {"id":+1} {"id":NaN} {"id":tru}
    {"id":1}{"id":2} {"s":"\\ud800"} {"s":"\\ud83d\\ude00"} {"s":"\\x"} {"id":"x","id":-2} {"id":-3,"id":null}
    {"\\u0069d":-4} {"ID":-5} {"id":"1"} {"id":-2.0} {"id":-6,"new\\n":1,"new\\n":"hush"}
""")
WHOLE: list[bytes | None] = [None, b"", b" ", b'{"s":"a\nb"}', b'\xef\xbb\xbf {"id":-1}\r\n']
WHOLE += map(str.encode, ODD)
WHOLE += [b'{"s":"%s"}' % text for text in (b"\xff", b"\xed\xa0\x80", b"\xc0\x80")]
WHOLE += [b"\0\0\0\0\x07" + body for body in (b'{"id":-7}', b"\x02")]
WHOLE += [b'{"id":-8,"any":' + b"[" * depth + b"]" * depth + b"}" for depth in (127, 128)]

# Each pair goes to `any` in two messages, and to `anys` in one.
PAIRS = [
    ('{"p":1,"q":[{"x":null,"y":2}]}', '{ "q": [{"y": 2.0, "x": null}], "p": 1 }'),
    ('{"r":1,"r":2}', '{"\\u0072":2}'),
    ('{"😀":1,"ｚ":2}', '{"ｚ":2,"\\ud83d\\ude00":1}'),
    ('["/é\\t\\u001F"]', '["\\/\\u00E9\\u0009\\u001f"]'),
    ("-1200", "-1.2E+3"),
    ("15e-101", "1.5E-100"),
    ("1e41", "1" + "0" * 41),
    ("10e9223372036854775807", "100e9223372036854775806"),
    ("[-0.0]", "[0e99999999999999999999]"),
    # These differ.
    ("9007199254740993", "9007199254740992"),
    ("[3,4]", "[4,3]"),
    ("33", '"33"'),
    ('{"u":null}', '{"v":null}'),
]
WHOLE += [f'{{"any":{value}}}'.encode() for pair in PAIRS for value in pair]
WHOLE += [f'{{"anys":[{one},{other}]}}'.encode() for one, other in PAIRS]
# The first item at fault is not the first item, nor the only one.
WHOLE += [b'{"lines":[{"n":1},{"n":99},{"n":-5},{},{},null],"tags":{"a":1,"b":7,"c":-7}}']


def messages() -> list[bytes | None]:
    rng = random.Random(1)
    rows = [dict.fromkeys(FIELDS, value) for value in VALUES]
    pools = dict.fromkeys(["i", "j", "b", "d", "e", "x", "millis"], NUMBERS[:31])
    times = [value for value in VALUES if value.startswith('"2026')]
    pools |= dict.fromkeys(["ts", "local", "day"], times)
    pools |= {"flag": OTHERS[:3], "place": OTHERS, "s": VALUES, "t": VALUES}
    rows += [{name: rng.choice(pool) for name, pool in pools.items() if rng.random() < 0.8} for _ in range(600)]
    members = (
        [f'"id":{index}', *(f'"{name}": {value}' for name, value in row.items())] for index, row in enumerate(rows)
    )
    return [*(f"{{{', '.join(row)}}}".encode() for row in members), *WHOLE]
