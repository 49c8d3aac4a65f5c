# One application, with the setting service.applicationIdLabels: workflows.argoproj.io/workflow
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: report
spec:
  schedulerName: yunikorn
  podMetadata:
    labels:
      yunikorn.apache.org/queue: root.batch
  entrypoint: main
  templates:
    - name: main
      steps:
        - [{name: fetch, template: step}, {name: index, template: step}]
    - name: step
      container:
        image: busybox
        command: [sleep, "10"]
        resources:
          requests: {cpu: "1"}
