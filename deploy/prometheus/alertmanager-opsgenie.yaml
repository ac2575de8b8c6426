# Alertmanager in front of Opsgenie. Any other service that Alertmanager knows takes the place of `opsgenie_configs`.
global:
  opsgenie_api_key_file: /etc/alertmanager/opsgenie-key

route:
  receiver: opsgenie
  # What breaks together in one contract is one Opsgenie alert.
  group_by: [deployment, contract]
  group_wait: 5s
  group_interval: 1m
  routes:
    - matchers: [alertname = StipuleHeartbeat]
      receiver: heartbeat
      group_wait: 0s
      repeat_interval: 1m
    # So that a warning which is already open cannot swallow a page.
    - matchers: [severity = critical]
      group_by: [deployment, contract, severity]

inhibit_rules:
  - source_matchers: [alertname = StipuleBudgetBurningFast]
    target_matchers: [alertname = StipuleBudgetBurningSlowly]
    equal: [contract, slo]

receivers:
  - name: opsgenie
    opsgenie_configs:
      - message: "{{ (index .Alerts 0).Annotations.summary }}"
        description: "{{ range .Alerts.Firing }}{{ .Annotations.description }}\n\n{{ end }}"
        priority: '{{ if eq .CommonLabels.severity "critical" }}P1{{ else }}P4{{ end }}'
        tags: "stipule,{{ .CommonLabels.contract }},{{ .CommonLabels.owner }}"

  # A heartbeat named `stipule` in Opsgenie, which pages when the pings stop.
  - name: heartbeat
    webhook_configs:
      - url: https://api.opsgenie.com/v2/heartbeats/stipule/ping
        send_resolved: false
        http_config:
          authorization:
            type: GenieKey
            credentials_file: /etc/alertmanager/opsgenie-key
