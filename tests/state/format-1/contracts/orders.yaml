name: orders
oncall: "@orders"
schema:
  - {name: id, type: bigint, nullable: false, unique: true}
  - {name: customer, type: bigint, references: {field: customers.id, grace: 1 second}}
  - {name: amount, type: "decimal(10,2)", range: [0, null]}
  - {name: weight, type: double}
  - {name: status, type: string, enum: [paid, shipped]}
  - {name: email, type: string, format: email, pii: true}
  - {name: tags, type: array, items: {type: string}}
rules:
  - {name: heavy, check: avg(weight) > 1, by: [status]}
sla:
  validity: {target: 99%, budget: 30 days}
views:
  - {name: sums, sql: "SELECT status, count(*) AS orders, sum(amount) AS amount, avg(weight) AS weight FROM orders GROUP BY 1"}
  - {name: recent, sql: "SELECT id, tags FROM orders WHERE _arrived_at > now() - INTERVAL '1 hour'"}
  - {name: joined, sql: "SELECT o.id, c.country FROM orders o LEFT JOIN customers c ON o.customer = c.id"}
  - {name: largest, sql: "SELECT id, amount FROM orders WHERE amount IS NOT NULL ORDER BY amount DESC LIMIT 2"}
  - {name: steps, sql: "SELECT _offset AS at, lag(id) OVER (ORDER BY _seq) AS before FROM orders"}
