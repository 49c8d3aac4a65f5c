# Kubeflow Trainer v2 makes a JobSet from the runtime, so the annotation goes in the runtime's pod template.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch-gang
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              template:
                metadata:
                  labels:
                    yunikorn.apache.org/queue: root.batch
                  annotations:
                    scheduling.kube-usher/gang: "true"
                spec:
                  schedulerName: yunikorn
                  restartPolicy: Never
                  containers:
                    - name: node
                      image: pytorch/pytorch
                      resources:
                        requests: {cpu: "1"}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: train
spec:
  runtimeRef: {kind: TrainingRuntime, name: torch-gang}
  trainer:
    numNodes: 3
    command: [torchrun, train.py]
