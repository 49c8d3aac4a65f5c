{{- /* This runs once the webhooks are gone, so that nothing is gated after it. Helm removes it all again. */ -}}
{{- $name := print (include "usher.name" .) "-ungate" -}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
apiVersion: v1
kind: ServiceAccount
{{ include "usher.metadata" (list . "-ungate") }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.clusterMetadata" (list . "-ungate") }}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "usher.clusterMetadata" (list . "-ungate") }}
  annotations: {{ toJson $hook }}
{{ include "usher.grant" (list . "ClusterRole" $name "-ungate") }}
---
apiVersion: batch/v1
kind: Job
{{ include "usher.metadata" (list . "-ungate") }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "usher.podSettings" . | nindent 6 }}
      containers:
        - name: ungate
          {{- include "usher.image" . | nindent 10 }}
          args:
            - ungate
            - --delete-placeholders
            {{- range .Values.schedulerNames }}
            - --scheduler-name={{ . }}
            {{- end }}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 1Gi}
          {{- include "usher.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
