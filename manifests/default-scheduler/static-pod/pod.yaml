# Takes the place of kubeadm's scheduler pod. A static pod can use no service account and no ConfigMap,
# so credentials and configuration come from the host.
apiVersion: v1
kind: Pod
metadata:
  name: kube-scheduler
  namespace: kube-system
  labels:
    component: kube-scheduler
    tier: control-plane
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000
  securityContext:
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: usher
      image: kube-usher:0.2.0
      args:
        - serve
        - --kubeconfig=/etc/usher/usher.conf
        - --extender-listen=127.0.0.1:9081
        - --api-listen=127.0.0.1:9080 # no NetworkPolicy covers the host's network
        - --follow-lease=kube-system/kube-scheduler
      env:
        - name: NAMESPACE
          value: usher
      startupProbe:
        httpGet: {host: 127.0.0.1, path: /healthz, port: 9080}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 60
      livenessProbe:
        httpGet: {host: 127.0.0.1, path: /healthz, port: 9080}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {host: 127.0.0.1, path: /readyz, port: 9080}
        periodSeconds: 5
        timeoutSeconds: 5
      resources:
        requests: {cpu: 250m, memory: 512Mi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: usher-kubeconfig
          mountPath: /etc/usher/usher.conf
          readOnly: true
        - name: tmp
          mountPath: /tmp
    - name: kube-scheduler
      image: registry.k8s.io/kube-scheduler:v1.34.3
      command:
        - kube-scheduler
        - --config=/etc/usher/scheduler.yaml
        - --bind-address=127.0.0.1
        - --authentication-kubeconfig=/etc/kubernetes/scheduler.conf
        - --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
      # This probes Usher. A scheduler whose Usher is dead must give up the Lease to another pair.
      livenessProbe:
        httpGet: {host: 127.0.0.1, path: /healthz/scheduler, port: 9080}
        initialDelaySeconds: 10
        periodSeconds: 3
        timeoutSeconds: 3
        failureThreshold: 3
      resources:
        requests: {cpu: 100m}
      # It stays root, as under kubeadm, because only root can read scheduler.conf.
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: scheduler-kubeconfig
          mountPath: /etc/kubernetes/scheduler.conf
          readOnly: true
        - name: scheduler-config
          mountPath: /etc/usher/scheduler.yaml
          readOnly: true
  volumes:
    - name: usher-kubeconfig
      hostPath: {path: /etc/usher/usher.conf, type: File}
    - name: scheduler-kubeconfig
      hostPath: {path: /etc/kubernetes/scheduler.conf, type: File}
    - name: scheduler-config
      hostPath: {path: /etc/usher/scheduler.yaml, type: File}
    - name: tmp
      emptyDir:
        medium: Memory
        sizeLimit: 16Mi
