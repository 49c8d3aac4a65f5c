{{- $name := include "usher.name" . -}}
{{- $rules := dict -}}
{{- range splitList "\n---\n" (.Files.Get "files/rbac.yaml") }}
{{- $object := fromYaml . }}
{{- $_ := set $rules $object.kind $object.rules }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
{{ include "usher.metadata" (list . "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.clusterMetadata" (list . "") }}
rules:
  {{- toYaml $rules.ClusterRole | nindent 2 }}
{{- $bound := dict "" $name "-kube-scheduler" "system:kube-scheduler" "-volume-scheduler" "system:volume-scheduler" }}
{{- if .Values.api.auth }}
{{- $_ := set $bound "-auth-delegator" "system:auth-delegator" }}
{{- end }}
{{- range $suffix, $role := $bound }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "usher.clusterMetadata" (list $ $suffix) }}
{{ include "usher.grant" (list $ "ClusterRole" $role "") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "usher.metadata" (list . "") }}
rules:
  {{- toYaml $rules.Role | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "usher.metadata" (list . "-lease") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ first .Values.schedulerNames | quote }}]
    verbs: [get, update]
{{- range $suffix := list "" "-lease" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "usher.metadata" (list $ $suffix) }}
{{ include "usher.grant" (list $ "Role" (print $name $suffix) "") }}
{{- end }}
{{- if .Values.api.auth }}
---
# Bind this to whoever may read the REST API, the metrics and the dashboard.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.clusterMetadata" (list . "-viewer") }}
rules:
  - nonResourceURLs:
      [/, /ui, /ui/*, /ws/*, /usher/*, /metrics, /openapi.json, /debug/fullstatedump, /debug/stack]
    verbs: [get]
  - nonResourceURLs: [/ws/v1/validate-conf]
    verbs: [post]
{{- end }}
