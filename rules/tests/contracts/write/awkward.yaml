name: 1st awkward.names
description: "Quotes ' \" `, a template {{ 1 + 1 }} {% if %}, <b>markup</b> | and\na second line */"
owner: a (b), c
deprecation_started_at: 2026-01-01
schema:
  - {name: order, type: string, enum: ["it's", "a b", "007", "{{ x }}"], description: "-- ; \\"}
  - {name: orderId, type: bigint, unique: true}
  - {name: order_id, type: double, range: [-1e6, 0.5], multiple_of: 0.5}
  - {name: order-id, type: boolean, enum: [true]}
  - {name: 'say "größe"', type: string, pattern: '^\p{L}+\b$', format: ulid}
  - {name: 2nd, type: bytes, length: [1, 16]}
  - {name: day, type: date, range: [2020-01-01, null], deprecation_started_at: 2026-01-01}
  - {name: local_day, type: date, format: "%d/%m/%Y"}
  - {name: at, type: time}
  - {name: millis, type: timestamp, encoding: epoch_millis}
  - {name: berlin, type: timestamp, timezone: Europe/Berlin}
  - {name: price, type: decimal(38,10), encoding: string}
  - {name: anything, type: json, nullable: false}
  - {name: stated, type: string, required: true, null_means: value}
  - {name: tags, type: array, unique_items: true, length: [0, 3], items: {type: string, length: [1, 5]}}
  - {name: matrix, type: "array<array<int>>"}
  - {name: labels, type: "map<string, array<string>>", length: [0, 2]}
  - {name: Shipping, type: object, unknown_fields: forbid, fields: [{name: Shipping, type: "struct<a: int>"}]}
  - {name: open, type: object}
rules:
  - {name: "any case", check: "ORDERID > 0 AND length(\"order\") < 9"}
  - {name: mostly, check: order_id <> 0, threshold: 99%}
  - {name: pair, unique: [orderId, day]}
  - {name: shape, json_schema: {dependentRequired: {day: [at]}}}
sla: {latency: 500 ms, volume: {min: 10, per: 1 hour}, freshness: {by: "08:00", timezone: UTC}}
