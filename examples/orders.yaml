# The windows here are seconds long, so that `stipule demo` shows a whole incident within a minute.
name: orders
version: 1.2.0
description: One message for each order placed.
domain: commerce
owner: checkout
oncall: "@checkout-oncall"
runbook: https://wiki.example.org/runbooks/orders

source:
  event_time: created_at

schema:
  - {name: order_id, type: bigint, nullable: false, unique: true}
  - {name: email, type: string, format: email, pii: true}
  - {name: sku, type: string, nullable: false, pattern: '^[A-Z]{3}-\d{5}$'}
  - {name: quantity, type: int, nullable: false, range: [1, 100]}
  - name: price
    type: decimal(10,2)
    nullable: false
    range: [0, 10000]
    unit: USD
  - {name: country, type: string, enum: [DE, FR, GB, JP, US]}
  - {name: created_at, type: timestamp, nullable: false}

sla:
  window: 10 seconds
  freshness: 10 seconds

overrides:
  price.type: {resolve_after: 5 seconds}

views:
  - name: revenue_by_country
    sql: SELECT country, count(*) AS orders, sum(quantity * price) AS revenue FROM orders GROUP BY country
    metric: {labels: [country], values: [orders, revenue]}

consumers:
  - {name: finance, fields: [price, quantity]}

examples:
  - message: {order_id: 1, sku: TOY-00042, quantity: 1, price: "$19.99", created_at: "2026-03-01T10:00:00Z"}
    violates: [price.type]
