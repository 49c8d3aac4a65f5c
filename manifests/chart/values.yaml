# Usher's image. None is published: build one, as docs/install.md says.
image:
  repository: kube-usher
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: [] # as in a pod: [{name: registry-login}]

scheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: "" # the cluster's version
    pullPolicy: IfNotPresent
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 4Gi}
  # Of the nodes, to offer Usher for each pod. With binpacking, 100 starts pods sooner.
  samplePercent: 2

# The values of a pod's schedulerName that Usher serves.
schedulerNames: [yunikorn]

# The ConfigMap yunikorn-defaults, as in YuniKorn's chart: queues.yaml and settings.
yunikornDefaults: {}

admission:
  # Record who submits a pod, and gate pods that would wait.
  enabled: true
  # Take over every new pod outside kube-system and this namespace, whichever scheduler it names.
  routeAllPods: false
  # While Usher is down, Ignore admits the pods that it would have seen, and Fail refuses them.
  failurePolicy: Ignore
policy:
  # Let only Usher write its own annotations.
  enabled: true

api:
  # Require a Kubernetes token for REST, metrics and the dashboard.
  auth: false
  # Let only this namespace, and those labelled kube-usher/api-access=true, reach them.
  networkPolicy: true

monitoring:
  # The first two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  prometheusRule: false
  grafanaDashboard: false
  labels: {} # on all three, for Prometheus's selectors

replicas: 2
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}
extraArgs: [] # for usher serve

# By default the chart makes a class of its own, which comes first and evicts nobody.
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
topologySpreadConstraints: [] # by default, over nodes where it can be
podLabels: {}
podAnnotations: {}
