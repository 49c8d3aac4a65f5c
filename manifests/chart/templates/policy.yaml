{{- /* manifests/policy gives the reasons. */ -}}
{{- if .Values.policy.enabled -}}
{{- $name := include "usher.name" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "usher.clusterMetadata" (list . "-annotations") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/status, pods/binding, bindings]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: not-usher
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
    {{- if not .Values.admission.routeAllPods }}
    - name: asks-for-usher
      expression: >-
        request.kind.kind != 'Pod' || object.spec.schedulerName in {{ toJson .Values.schedulerNames }}
    {{- end }}
  variables:
    - name: mark
      expression: "'internal.yunikorn.apache.org/placeholder'"
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: changed
      expression: >-
        (variables.after.map(key, key) + variables.before.map(key, key)).filter(key,
          (key.startsWith('kube-usher/') || key == variables.mark ||
            (key == 'yunikorn.apache.org/task-group-name' && variables.mark in variables.before)) &&
          variables.after[?key] != variables.before[?key])
  validations:
    - expression: size(variables.changed) == 0
      messageExpression: "'only Usher may set, change or remove the annotation ' + string(variables.changed[0])"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "usher.clusterMetadata" (list . "-annotations") }}
spec:
  policyName: {{ $name }}-annotations
  validationActions: [Deny]
{{- end }}
