# The addresses are those of deploy/compose. Where stipule has tokens, the password is a `read` token.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
  - name: stipule
    uid: stipule
    type: grafana-postgresql-datasource
    url: stipule:5432
    user: grafana
    jsonData:
      database: stipule
      sslmode: disable
      postgresVersion: 1500
      # stipule runs 8 queries at once by default, and refuses more.
      maxOpenConns: 4
    secureJsonData:
      password: $STIPULE_TOKEN
