{{- $tokens := list (dict "token" "${READ_TOKEN}" "role" "read") (dict "token" "${ADMIN_TOKEN}" "role" "admin") }}
{{- $config := set (deepCopy .Values.config) "tokens" (concat $tokens (.Values.config.tokens | default list)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "stipule.name" . }}
  labels: {{- include "stipule.labels" . | nindent 4 }}
data:
  stipule.yaml: | {{- toYaml $config | nindent 4 }}
