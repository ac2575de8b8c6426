{{- $tokens := list (dict "token" "${READ_TOKEN}" "role" "read") (dict "token" "${ADMIN_TOKEN}" "role" "admin") }}
{{- $config := set (deepCopy .Values.config) "tokens" (concat $tokens (.Values.config.tokens | default list)) }}
{{- if and (gt (int .Values.replicas) 1) (not $config.replicas) }}
{{- $name := include "stipule.name" . }}
{{- $urls := list }}
{{- range until (int .Values.replicas) }}
{{- $urls = append $urls (printf "%s://%s-%d.%s-replicas:8642" (ternary "https" "http" (hasKey $config "tls")) $name . $name) }}
{{- end }}
{{- $_ := set $config "replicas" $urls }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "stipule.name" . }}
  labels: {{- include "stipule.labels" . | nindent 4 }}
data:
  stipule.yaml: | {{- toYaml $config | nindent 4 }}
