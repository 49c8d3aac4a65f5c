{{- $name := include "usher.name" . -}}
{{- $replicas := int .Values.replicas -}}
apiVersion: apps/v1
kind: Deployment
{{ include "usher.metadata" (list . "") }}
spec:
  replicas: {{ $replicas }}
  minReadySeconds: 10
  strategy:
    rollingUpdate:
      maxUnavailable: {{ ternary 1 0 (gt $replicas 1) }}
      maxSurge: {{ ternary 0 1 (gt $replicas 1) }}
  selector:
    matchLabels:
      {{- include "usher.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "usher.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: usher
        checksum/scheduler-config: {{ include "usher.schedulerConfig" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default $name | quote }}
      {{- include "usher.podSettings" . | nindent 6 }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "usher.selector" . | nindent 14 }}
        {{- end }}
      containers:
        - name: usher
          {{- include "usher.image" . | nindent 10 }}
          args:
            - serve
            {{- range .Values.schedulerNames }}
            - --scheduler-name={{ . }}
            {{- end }}
            - --extender-listen=127.0.0.1:9081
            - --follow-lease={{ .Release.Namespace }}/{{ first .Values.schedulerNames }}
            {{- if .Values.admission.enabled }}
            - --admission-listen=0.0.0.0:9089
            {{- if ne $name "usher" }}
            - --admission-name={{ $name }}-admission
            {{- end }}
            {{- else if .Values.admission.routeAllPods }}
            {{- fail "admission.routeAllPods needs admission.enabled" }}
            {{- end }}
            {{- if not .Values.admission.routeAllPods }}
            - --own-pods-only
            {{- end }}
            {{- if .Values.api.auth }}
            - --api-auth
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
          ports:
            - name: api
              containerPort: 9080
            {{- if .Values.admission.enabled }}
            - name: admission
              containerPort: 9089
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: 9080}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: 9080}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 4
            terminationGracePeriodSeconds: 2
          readinessProbe:
            httpGet: {path: /readyz, port: 9080}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          {{- include "usher.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - name: tmp
              mountPath: /tmp
        - name: kube-scheduler
          {{- /* Providers append their own marks to the version, as in v1.34.1-gke.100. */}}
          {{- $version := regexFind "^v[0-9]+[.][0-9]+[.][0-9]+" .Capabilities.KubeVersion.Version }}
          {{- with .Values.scheduler.image }}
          image: {{ print .repository ":" (.tag | default $version) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          command:
            - kube-scheduler
            - --config=/etc/usher/scheduler.yaml
            - --authentication-skip-lookup
          startupProbe:
            httpGet: {path: /healthz, port: 9080}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz/scheduler, port: 9080}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
            terminationGracePeriodSeconds: 2
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.scheduler.resources }}
          {{- include "usher.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - name: scheduler-config
              mountPath: /etc/usher
              readOnly: true
      volumes:
        - name: scheduler-config
          configMap:
            name: {{ $name }}-scheduler
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "usher.metadata" (list . "") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "usher.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "usher.clusterMetadata" (list . "") }}
value: 1000000000
preemptionPolicy: Never
description: Usher's own pods come first, and evict nobody.
{{- end }}
