name: orders
oncall: "@orders"
source: {topic: TOPIC, event_time: created_at}
schema:
  - {name: order_id, type: bigint, nullable: false, unique: true}
  - {name: created_at, type: timestamp, encoding: epoch_millis, nullable: false}
  - {name: amount, type: double, nullable: false}
  - {name: email, type: string, pii: true}
  - {name: status, type: string, enum: [placed, paid, shipped]}
  - {name: channel, type: string}
  - {name: country, type: string}
  - {name: currency, type: string}
sla:
  freshness: 20 minutes
  volume: {min: 10, per: 30 minutes}
  latency: {max: 1 minute, threshold: 50%}
overrides:
  status.enum: {severity: critical}
