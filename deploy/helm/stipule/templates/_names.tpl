{{/* Short enough for the suffixes that this chart and Kubernetes add. */}}
{{- define "stipule.name" -}}
{{ ternary .Release.Name (printf "%s-stipule" .Release.Name) (contains "stipule" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "stipule.selector" -}}
app.kubernetes.io/name: stipule
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "stipule.labels" -}}
{{ include "stipule.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "stipule.tokenSecret" -}}
{{ .Values.tokenSecret | default (include "stipule.name" .) }}
{{- end }}
