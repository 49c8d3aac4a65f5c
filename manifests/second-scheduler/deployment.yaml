apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher
  namespace: usher
spec:
  replicas: 2
  # A container that crashes soon after it starts must stop the rollout.
  minReadySeconds: 10
  # A new pair takes an old one's room, as a full cluster has no other. With one replica, swap these.
  strategy:
    rollingUpdate:
      maxUnavailable: 1
      maxSurge: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
  template:
    metadata:
      labels:
        app.kubernetes.io/name: usher
      annotations:
        kubectl.kubernetes.io/default-container: usher
    spec:
      serviceAccountName: usher
      priorityClassName: usher
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: usher
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        # Components patch this container by its position: keep it first.
        - name: usher
          image: kube-usher:0.2.0
          args:
            - serve
            - --scheduler-name=yunikorn
            - --extender-listen=127.0.0.1:9081
            - --follow-lease=usher/yunikorn
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # With --queues, events about a reload are attached to this pod.
            - name: POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
          ports:
            - name: api
              containerPort: 9080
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
            terminationGracePeriodSeconds: 2 # a hung process ignores SIGTERM
          readinessProbe:
            httpGet: {path: /readyz, port: 9080}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
        - name: kube-scheduler
          image: registry.k8s.io/kube-scheduler:v1.34.3
          command:
            - kube-scheduler
            - --config=/etc/usher/scheduler.yaml
            - --authentication-skip-lookup
          # These two probe Usher. A scheduler whose Usher is dead must give up the Lease to the other pair.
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
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scheduler-config
              mountPath: /etc/usher
              readOnly: true
      volumes:
        - name: scheduler-config
          configMap:
            name: usher-scheduler
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: usher
  namespace: usher
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: usher
value: 1000000000
preemptionPolicy: Never
description: Usher's own pods come first, and evict nobody.
