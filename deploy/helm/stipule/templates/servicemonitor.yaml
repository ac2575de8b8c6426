{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "stipule.name" . }}
  labels: {{- merge (include "stipule.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # The alert rules expect the job `stipule`.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "stipule.selector" . | nindent 6 }}
      app.kubernetes.io/component: replicas
  endpoints:
    - port: http
      scheme: {{ if .Values.config.tls }}https{{ else }}http{{ end }}
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {name: {{ include "stipule.tokenSecret" . }}, key: read}
      {{- with .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
