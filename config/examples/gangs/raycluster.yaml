# Run KubeRay with --batch-scheduler=yunikorn. It then writes task groups: the head, and each group's minReplicas.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
  labels:
    ray.io/gang-scheduling-enabled: "true"
    yunikorn.apache.org/app-id: ray
    yunikorn.apache.org/queue: root.batch
spec:
  headGroupSpec:
    rayStartParams: {}
    template: &pod
      metadata:
        annotations:
          yunikorn.apache.org/schedulingPolicyParameters: gangSchedulingStyle=Wait
      spec:
        containers:
          - name: ray
            image: rayproject/ray
            resources:
              requests: {cpu: "1", memory: 2Gi}
  workerGroupSpecs:
    - {groupName: fixed, replicas: 2, minReplicas: 2, maxReplicas: 2, rayStartParams: {}, template: *pod}
    - {groupName: elastic, replicas: 0, minReplicas: 0, maxReplicas: 8, rayStartParams: {}, template: *pod}
