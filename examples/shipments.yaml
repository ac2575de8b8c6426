name: shipments
version: 1.0.0
description: One message for each parcel that leaves the warehouse.
domain: logistics
owner: warehouse
oncall: "@warehouse-oncall"
runbook: https://wiki.example.org/runbooks/shipments

source:
  event_time: shipped_at

schema:
  - {name: shipment_id, type: bigint, nullable: false, unique: true}
  - {name: service, type: string, nullable: false, enum: [standard, express]}
  - {name: weight, type: double, range: [0, 50], unit: kg}
  - {name: shipped_at, type: timestamp, nullable: false}

sla:
  window: 10 seconds
  freshness: {max: 10 seconds, resolve_after: 5 seconds}
