{{- if eq (empty .Values.contracts) (empty .Values.contractsConfigMap) }}
{{- fail "set exactly one of `contracts` and `contractsConfigMap`" }}
{{- end }}
{{- if .Values.contracts }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "stipule.name" . }}-contracts
  labels: {{- include "stipule.labels" . | nindent 4 }}
data:
  {{- range $file, $text := .Values.contracts }}
  {{- if not (kindIs "string" $text) }}
  {{- fail (printf "contracts.%s must be text; with --set-file, write the dot of a file name as \\." $file) }}
  {{- end }}
  {{ quote $file }}: {{ toJson $text }}
  {{- end }}
{{- end }}
