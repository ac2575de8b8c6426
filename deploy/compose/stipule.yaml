# Prometheus does the paging here, from its rules, so there are no receivers.
deployment: compose
external_url: http://localhost:8642
kafka:
  bootstrap.servers: kafka:19092
