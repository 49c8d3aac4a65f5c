apiVersion: v1
kind: Service
{{ include "usher.metadata" (list . "") }}
spec:
  selector:
    {{- include "usher.selector" . | nindent 4 }}
  ports:
    - name: api
      port: 9080
      targetPort: api
{{- if .Values.api.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "usher.metadata" (list . "") }}
spec:
  podSelector:
    matchLabels:
      {{- include "usher.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels:
              kube-usher/api-access: "true"
      ports:
        - port: api
{{- end }}
{{- if .Values.admission.enabled }}
---
apiVersion: v1
kind: Service
{{ include "usher.metadata" (list . "-admission") }}
spec:
  selector:
    {{- include "usher.selector" . | nindent 4 }}
  ports:
    - name: admission
      port: 443
      targetPort: admission
{{- if .Values.api.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "usher.metadata" (list . "-admission") }}
spec:
  podSelector:
    matchLabels:
      {{- include "usher.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: admission
{{- end }}
{{- end }}
