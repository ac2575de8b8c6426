# SodaCL. An item is one check for the table `orders`, or under `file` a whole file with one check.
- row_count > 0
- row_count = 11
- row_count between 10 and 20
- row_count between (10 and 20
- row_count not between 1 and 9
- row_count != 10
- row_count > 3: {filter: "country = 'US'"}
- row_count: {warn: when < 20, fail: when < 5}
- row_count: {warn: when not between 5 and 15, fail: when = 0}
- missing_count(id) = 0
- missing_count(email) = 0
- missing_count(email) <= 2
- missing_percent(email) < 20%
- missing_percent(email) <= 20
- missing_count(status) = 0: {missing values: [N/A, '']}
- missing_count(status) < 3: {missing regex: '^N/A$'}
- missing_count(qty) = 0: {missing values: [-1, 0]}
- missing_count(email) = 0: {filter: "country = 'US'"}
- missing_percent(email) < 30: {filter: "country = 'FR'"}
- missing_count(note) = 10
- invalid_count(status) = 0: {valid values: [new, paid, shipped]}
- invalid_count(status) = 0: {valid values: [new, paid, Paid, shipped], missing values: [N/A, '']}
- invalid_percent(status) < 31%: {valid values: [new, paid, shipped]}
- invalid_count(status) = 0: {invalid values: [N/A]}
- invalid_count(qty) = 0: {valid min: 0, valid max: 10}
- invalid_count(qty) = 0: {valid min: -1, valid max: 11}
- invalid_count(price) = 0: {valid max: 100}
- invalid_count(id) = 0: {valid min: 1}
- invalid_count(seat) = 0: {valid values: [1, 2]}
- invalid_count(code) = 0: {valid regex: '^AB-\d{3}$'}
- invalid_count(code) = 0: {valid regex: 'AB-\d{3}'}
- invalid_count(code) = 0: {invalid regex: '^[a-z]'}
- invalid_count(code) = 0: {valid length: 6}
- invalid_count(name) = 0: {valid min length: 1, valid max length: 3}
- invalid_count(email) = 0: {valid format: email}
- invalid_count(token) = 0: {valid format: uuid}
- duplicate_count(id) = 0
- duplicate_count(email) = 0
- duplicate_count(country) <= 3
- duplicate_count(hall, seat) = 0
- duplicate_count(hall, seat) <= 1
- duplicate_percent(email) < 15
- duplicate_count(email) = 0: {filter: "country = 'DE'"}
- min(qty) >= 0
- max(qty) <= 11
- avg(qty) between 3.9 and 4.1
- sum(total) = 435
- avg(price) > 40: {filter: qty > 2}
- min_length(code) = 6
- max_length(name) < 6
- avg_length(country) = 2
- stddev(qty) between 4.2 and 4.3
- stddev_pop(qty) > 4
- variance(qty) < 17
- percentile(qty, 0.5) = 3
- percentile(net, 0.5) = 30
- percentile(year, 0.05) = 999
- max(note) > 0: {filter: qty > 100}
- freshness(created_at) < 1h
- freshness(created_at) < 3h
- freshness(created_at): {warn: when > 1h, fail: when > 1d}
- failed rows: {name: Totals, fail condition: total <> net + tax}
- failed rows: {fail condition: qty > 11}
- failed rows: {fail condition: shipped_at < created_at}
- failed rows: {fail query: "SELECT id, qty FROM orders WHERE qty < 1"}
- failed rows: {fail condition: "status = 'new' and email is null"}
- margin between 4 and 5: {margin expression: AVG(total - net)}
- big = 0: {big query: "SELECT count(*) FROM orders WHERE price > 100"}
- schema: {fail: {when required column missing: [id, qty]}}
- values in (hall) must exist in orders (hall)
- file: |
    filter orders [german]:
      where: country = 'DE'
    checks for orders [german]:
      - missing_count(qty) = 0
- file: |
    filter orders [french]:
      where: country = 'FR'
    checks for orders [french]:
      - missing_count(qty) = 0
- file: |
    configurations for orders:
      missing values for status: [N/A, '']
    checks for orders:
      - missing_count(status) < 2
- file: |
    configurations for orders:
      valid values for country: [DE, FR]
    checks for orders:
      - invalid_count(country) = 0
- file: |
    for each dataset T:
      datasets: [orders]
      checks:
        - row_count > 10
- file: |
    variables:
      LEAST: '0'
    checks for orders:
      - min(qty) >= ${LEAST}
