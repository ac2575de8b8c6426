name: customers
oncall: "@customers"
source: {envelope: upsert}
primary_key: [id]
schema:
  - {name: id, type: bigint}
  - {name: country, type: string}
