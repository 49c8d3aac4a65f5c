apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    yunikorn.apache.org/queue: root.batch
spec:
  parallelism: 4
  completions: 4
  completionMode: Indexed
  podFailurePolicy:  # an eviction does not count against backoffLimit
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      annotations:
        scheduling.kube-usher/gang: "true"
    spec:
      schedulerName: yunikorn
      restartPolicy: Never
      containers:
        - name: train
          image: busybox
          command: [sleep, "60"]
          resources:
            requests: {cpu: "1"}
