# Each group, a leader and two workers, is a gang of its own.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      metadata:
        labels:
          yunikorn.apache.org/queue: root.batch
        annotations:
          scheduling.kube-usher/gang: "true"
      spec:
        schedulerName: yunikorn
        containers:
          - name: serve
            image: nginx
            resources:
              requests: {cpu: "1"}
