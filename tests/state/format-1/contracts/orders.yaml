name: orders
version: 1.0.0
oncall: "@orders"
schema:
  - {name: id, type: bigint, nullable: false, unique: true}
  - {name: customer, type: int, references: {field: customers.id, grace: 1 hour}}
  - {name: amount, type: 'decimal(10,2)', range: [0, null]}
  - {name: weight, type: double}
  - {name: status, type: string, enum: [placed, paid]}
  - {name: email, type: string, pii: true, format: email}
  - {name: tags, type: array, items: string}
rules:
  - {name: not_zeroed, check: avg(amount) > 100, by: [status]}
sla: {freshness: 1 hour, validity: {target: 99%, budget: 30 days}, volume: {max: 1000}}
# One of each operator that has state.
views:
  - name: sums
    sql: >
      SELECT status, sum(amount) AS amount, avg(weight) AS weight, stddev(weight) AS spread, min(id) AS least,
        median(weight) AS middle, count(DISTINCT customer) AS customers
      FROM orders WHERE _arrived_at > now() - INTERVAL '1 day' GROUP BY status
  - {name: recent, sql: "SELECT id, tags FROM orders WHERE _arrived_at > now() - INTERVAL '1 day'"}
  - {name: joined, sql: "SELECT o.id, c.country FROM orders o LEFT JOIN customers c ON c.id = o.customer"}
  - {name: largest, sql: "SELECT id, amount FROM orders ORDER BY amount DESC NULLS LAST LIMIT 2"}
  - {name: steps, sql: "SELECT id, lag(id) OVER (ORDER BY amount, id) AS before FROM orders"}
  - {name: aged, sql: "SELECT max(_arrived_at) < now() + INTERVAL '1 day' OR count(*) = 0 AS sane FROM orders"}
