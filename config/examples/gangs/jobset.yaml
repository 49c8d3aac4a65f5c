# One gang of all its Jobs. Placeholders keep the workers' room until the coordinator is ready.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  labels:
    yunikorn.apache.org/queue: root.batch
spec:
  replicatedJobs:
    - name: coordinator
      template:
        spec:
          template: &pod
            metadata:
              annotations:
                scheduling.kube-usher/gang: "true"
            spec:
              schedulerName: yunikorn
              restartPolicy: Never
              containers:
                - name: main
                  image: busybox
                  command: [sleep, "60"]
                  resources:
                    requests: {cpu: "1"}
    - name: workers
      replicas: 2
      dependsOn: [{name: coordinator, status: Ready}]
      template:
        spec:
          parallelism: 2
          completions: 2
          template: *pod
