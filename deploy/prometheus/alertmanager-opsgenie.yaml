# Alertmanager in front of Jira Service Management, which takes the alerts of Opsgenie's API.
# Any other service that Alertmanager knows takes the place of `opsgenie_configs`.
global:
  # Without this line, alerts go to Opsgenie, whose API ends on 5 April 2027.
  opsgenie_api_url: https://api.atlassian.com/jsm/ops/integration/
  opsgenie_api_key_file: /etc/alertmanager/opsgenie-key

route:
  receiver: opsgenie
  # What breaks together in one contract is one alert.
  group_by: [deployment, contract]
  group_wait: 5s
  group_interval: 1m
  routes:
    - matchers: [alertname = StipuleHeartbeat]
      receiver: heartbeat
      group_wait: 0s
      # Alertmanager repeats only at the first interval that ends after `repeat_interval`.
      group_interval: 10s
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

  # Any watcher that takes a POST, and pages when they stop.
  - name: heartbeat
    webhook_configs:
      - url: https://watcher.example.org/ping/stipule
        send_resolved: false
