image:
  # Where you have pushed the image that deploy/Dockerfile builds.
  repository: stipule
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# 1, or 2 for a pair. Each reads everything and has its own incidents, so a pair pages through Alertmanager.
replicas: 1

# The text of each contract by its file name: --set-file 'contracts.orders\.yaml=orders.yaml'
contracts: {}
# Or a ConfigMap of your own that holds them. Either way a change is picked up with no restart.
contractsConfigMap: ""

# stipule.yaml. It lands in a ConfigMap, so write secrets as ${NAME}, and give them through `env` or `envFrom`.
# ${POD_NAME} is the name of the replica.
config: {}

# A Secret with the keys `read` and `admin`, whose tokens are added to those of `config`. If empty, the chart makes one.
# Tools that only render the chart, as Argo CD does, would get new tokens each time, so they need one named here.
tokenSecret: ""

postgres:
  # Also serve the Postgres protocol, on port 5432.
  enabled: false

persistence:
  # Without a volume, counts, incidents and silences are lost with the pod.
  enabled: true
  size: 10Gi
  storageClass: ""

service:
  type: ClusterIP
  annotations: {}

serviceMonitor:
  # It needs the Prometheus Operator.
  enabled: false
  interval: 15s
  labels: {}
  # For when `config.tls` is set.
  tlsConfig: {}

resources:
  requests: {cpu: 500m, memory: 1Gi}

# More arguments of `stipule serve`.
args: []
env: []
envFrom: []
volumes: []
volumeMounts: []
serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
# If empty, the replicas of a pair prefer different nodes.
affinity: {}
