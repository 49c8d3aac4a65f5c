apiVersion: v1
kind: ConfigMap
{{ include "usher.metadata" (list . "-scheduler") }}
data:
  scheduler.yaml: |
    {{- include "usher.schedulerConfig" . | nindent 4 }}
---
# The ConfigMap yunikorn-configs overrides this one key by key, and is not the chart's.
apiVersion: v1
kind: ConfigMap
metadata:
  name: yunikorn-defaults
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "usher.selector" . | nindent 4 }}
{{- with .Values.yunikornDefaults }}
data:
  {{- range $key, $value := . }}
  {{- if kindIs "string" $value }}
  {{ quote $key }}: {{ toJson $value }}
  {{- else if not (kindIs "invalid" $value) }}
  {{ quote $key }}: {{ toJson $value | quote }}
  {{- end }}
  {{- end }}
{{- end }}
