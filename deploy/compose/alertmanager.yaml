# Alerts are shown at http://localhost:9093 and go no further, until the receiver is given a service.
route:
  receiver: on-call
  group_by: [contract]
  group_wait: 5s

receivers:
  - name: on-call
