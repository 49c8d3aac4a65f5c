{{- /* manifests/admission gives the reasons. */ -}}
{{- if .Values.admission.enabled -}}
{{- $name := print (include "usher.name" .) "-admission" -}}
{{- $namespace := quote .Release.Namespace -}}
{{- $served := toJson .Values.schedulerNames -}}
apiVersion: v1
kind: Secret
{{ include "usher.metadata" (list . "-admission") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "usher.metadata" (list . "-admission") }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "usher.metadata" (list . "-admission") }}
{{ include "usher.grant" (list . "Role" $name "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.clusterMetadata" (list . "-admission") }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "usher.clusterMetadata" (list . "-admission") }}
{{ include "usher.grant" (list . "ClusterRole" $name "") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "usher.clusterMetadata" (list . "-admission") }}
webhooks:
  - name: identity.admission.kube-usher.io
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ $namespace }}, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ $namespace }}, kube-system]}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/status, replicationcontrollers]
        operations: [CREATE, UPDATE]
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, replicasets, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
        operations: [CREATE, UPDATE]
    matchConditions:
      {{- if not .Values.admission.routeAllPods }}
      - name: asks-for-usher
        expression: >-
          (request.kind.kind == 'Pod' ? object :
            request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template
          ).spec.schedulerName in {{ $served }}
      {{- end }}
      - name: not-a-controller
        expression: >-
          !request.userInfo.username.startsWith('system:serviceaccount:kube-system:') &&
          request.userInfo.username != 'system:kube-controller-manager'
      - name: names-a-new-user
        expression: >-
          [[object, oldObject]
            .map(o, o == null || request.kind.kind == 'Pod' ? o :
              request.kind.kind == 'CronJob' ? o.spec.jobTemplate.spec.template : o.spec.template)
            .map(pod, pod == null{{ if not .Values.admission.routeAllPods }} || !(pod.spec.schedulerName in {{ $served }}){{ end }} ? '' :
              pod.?metadata.?annotations[?'yunikorn.apache.org/user.info'].orValue(''))
          ].exists(users, users[0] != '' && users[0] != users[1])
  - name: pods.admission.kube-usher.io
    failurePolicy: {{ .Values.admission.failurePolicy }}
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ $namespace }}, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ $namespace }}{{ if eq .Values.admission.failurePolicy "Fail" }}, kube-system{{ end }}]}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/status, replicationcontrollers]
        operations: [CREATE, UPDATE]
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, replicasets, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
        operations: [CREATE, UPDATE]
    matchConditions:
      {{- if not .Values.admission.routeAllPods }}
      - name: asks-for-usher
        expression: >-
          (request.kind.kind == 'Pod' ? object :
            request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template
          ).spec.schedulerName in {{ $served }}
      {{- end }}
      - name: may-change-the-submission
        expression: >-
          request.operation == 'CREATE' || request.kind.kind != 'Pod' ||
          object.metadata.?labels != oldObject.metadata.?labels ||
          ['user.info', 'app-id', 'queue'].map(key, 'yunikorn.apache.org/' + key).exists(key,
            object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "usher.clusterMetadata" (list . "-admission") }}
webhooks:
  - name: queues.admission.kube-usher.io
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 10
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ $namespace }}, path: /validate-conf}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ $namespace }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        operations: [CREATE, UPDATE]
    matchConditions:
      - name: queue-configuration
        expression: object.metadata.name in ['yunikorn-configs', 'yunikorn-defaults']
{{- end }}
