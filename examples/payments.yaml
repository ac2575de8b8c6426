name: payments
version: 1.0.0
description: One message for each payment taken.
domain: commerce
owner: payments
oncall: "@payments-oncall"

source:
  event_time: paid_at

# A field that is not declared breaks nothing. It is recorded as drift, and the owner is told once.
unknown_fields: warn

schema:
  - {name: payment_id, type: bigint, nullable: false, unique: true}
  - {name: method, type: string, nullable: false, enum: [card, transfer, voucher]}
  - {name: amount, type: "decimal(10,2)", nullable: false, unit: USD}
  - {name: fee, type: "decimal(10,2)", nullable: false, unit: USD}
  - {name: paid_at, type: timestamp, nullable: false}

rules:
  - name: fee_below_amount
    check: fee < amount

sla:
  window: 10 seconds
  freshness: 10 seconds
