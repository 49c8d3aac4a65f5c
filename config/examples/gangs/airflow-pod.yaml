# KubernetesExecutor's pod_template_file.
# Each run is one application, with the setting service.applicationIdLabels: dag_id+run_id
apiVersion: v1
kind: Pod
metadata:
  name: task
  labels:
    yunikorn.apache.org/queue: root.batch
spec:
  schedulerName: yunikorn
  restartPolicy: Never
  containers:
    - name: base
      image: apache/airflow
      resources:
        requests: {cpu: "1"}
