# Cluster mode: spark.kubernetes.executor.podTemplateFile.
apiVersion: v1
kind: Pod
metadata:
  labels:
    yunikorn.apache.org/queue: root.batch
  annotations:
    yunikorn.apache.org/task-group-name: executor
spec:
  schedulerName: yunikorn
