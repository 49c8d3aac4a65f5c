apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    yunikorn.apache.org/queue: root.training
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        scheduling.kube-usher/gang: "true"
        scheduling.kube-usher/required-topology: example.com/rack
    spec:
      schedulerName: yunikorn
      restartPolicy: Never
      containers:
        - name: train
          image: busybox
          command: [sleep, "600"]
          resources:
            limits: {nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  labels:
    yunikorn.apache.org/queue: root.notebooks
spec:
  schedulerName: yunikorn
  containers:
    - name: notebook
      image: busybox
      command: [sleep, "600"]
      resources:
        limits: {nvidia.com/gpu: 1}
