# Client mode: spark.kubernetes.executor.podTemplateFile, with spark.executor.instances=3.
# The driver is no pod of the application, so the executors declare the gang.
apiVersion: v1
kind: Pod
metadata:
  labels:
    yunikorn.apache.org/queue: root.batch
  annotations:
    yunikorn.apache.org/task-group-name: executor
    yunikorn.apache.org/task-groups: |
      [{"name": "executor", "minMember": 3, "minResource": {"cpu": "1", "memory": "1433Mi"}}]
    yunikorn.apache.org/schedulingPolicyParameters: gangSchedulingStyle=Wait
spec:
  schedulerName: yunikorn
