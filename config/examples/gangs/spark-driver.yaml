# Cluster mode: spark.kubernetes.driver.podTemplateFile, with spark.executor.instances=3.
# 1433Mi is Spark's default 1 GiB and PySpark's overhead of 40%.
apiVersion: v1
kind: Pod
metadata:
  labels:
    yunikorn.apache.org/queue: root.batch
  annotations:
    yunikorn.apache.org/task-group-name: driver
    yunikorn.apache.org/task-groups: |
      [{"name": "driver", "minMember": 1, "minResource": {"cpu": "1", "memory": "1433Mi"}},
       {"name": "executor", "minMember": 3, "minResource": {"cpu": "1", "memory": "1433Mi"}}]
    yunikorn.apache.org/schedulingPolicyParameters: gangSchedulingStyle=Wait
spec:
  schedulerName: yunikorn
