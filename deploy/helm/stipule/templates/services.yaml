apiVersion: v1
kind: Service
metadata:
  name: {{ include "stipule.name" . }}
  labels: {{- include "stipule.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  # Each replica numbers its own incidents.
  sessionAffinity: ClientIP
  selector: {{- include "stipule.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8642, targetPort: http}
    {{- if .Values.postgres.enabled }}
    - {name: postgres, port: 5432, targetPort: postgres}
    {{- end }}
---
# Gives each replica a name, and reaches one that is not ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "stipule.name" . }}-replicas
  labels: {{- include "stipule.labels" . | nindent 4 }}
    app.kubernetes.io/component: replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "stipule.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8642, targetPort: http}
