apiVersion: 1
providers:
  - name: stipule
    type: file
    options:
      path: /etc/grafana/dashboards
