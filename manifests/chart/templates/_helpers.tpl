{{/* What objects are named after. It is a valid Service name for any release, with room for a suffix. */}}
{{- define "usher.name" -}}
{{- $name := ternary .Release.Name (print "usher-" .Release.Name) (hasPrefix "usher" .Release.Name) -}}
{{- if or (gt (len $name) 48) (contains "." $name) -}}
{{- print ($name | replace "." "-" | trunc 40) "-" (sha256sum $name | trunc 7) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end }}

{{- define "usher.selector" -}}
app.kubernetes.io/name: usher
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The metadata of an object of the whole cluster. Takes the context and a suffix for the name. */}}
{{- define "usher.clusterMetadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "usher.name" $root }}{{ last . }}
  labels:
    {{- include "usher.selector" $root | nindent 4 }}
{{- end }}

{{- define "usher.metadata" -}}
{{ include "usher.clusterMetadata" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* The rest of a binding. Takes the context, a role's kind and name, and a suffix for the account. */}}
{{- define "usher.grant" -}}
{{- $root := first . -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ include "usher.name" $root }}{{ last . }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{- define "usher.image" -}}
image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* What Usher's pods and the uninstall's pod have in common. */}}
{{- define "usher.podSettings" -}}
enableServiceLinks: false
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- end }}

{{- define "usher.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* What `usher scheduler-config` prints. */}}
{{- define "usher.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: 5000
  burst: 5000
leaderElection:
  leaderElect: true
  resourceNamespace: {{ .Release.Namespace | quote }}
  resourceName: {{ first .Values.schedulerNames | quote }}
  retryPeriod: 250ms
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 1
percentageOfNodesToScore: {{ int .Values.scheduler.samplePercent }}
profiles:
{{- range .Values.schedulerNames }}
- schedulerName: {{ quote . }}
{{- end }}
extenders:
- urlPrefix: http://127.0.0.1:9081
  filterVerb: filter
  prioritizeVerb: prioritize
  bindVerb: bind
  preemptVerb: preempt
  weight: 1
  nodeCacheCapable: true
  ignorable: false
  httpTimeout: 30s
{{- end }}
