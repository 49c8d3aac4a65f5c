# usher scheduler-config --extender-url http://127.0.0.1:9081 --kubeconfig /etc/kubernetes/scheduler.conf
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
  qps: 5000
  burst: 5000
leaderElection:
  leaderElect: true
  resourceNamespace: kube-system
  resourceName: kube-scheduler
  retryPeriod: 250ms
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 1
percentageOfNodesToScore: 2
profiles:
- schedulerName: default-scheduler
- schedulerName: yunikorn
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
