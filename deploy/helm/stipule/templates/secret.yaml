{{- if not .Values.tokenSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "stipule.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "stipule.name" . }}
  labels: {{- include "stipule.labels" . | nindent 4 }}
data:
  {{- range list "read" "admin" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
