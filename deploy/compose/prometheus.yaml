global:
  scrape_interval: 15s
  evaluation_interval: 15s

scrape_configs:
  - job_name: stipule
    static_configs:
      - targets: ["stipule:8642"]

rule_files: [/etc/prometheus/rules*.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
