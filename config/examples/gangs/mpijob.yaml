# Install coscheduling's PodGroup CRD, and run the MPI operator with --gang-scheduling=yunikorn.
# It then makes a PodGroup of the workers and the launcher, and sets their scheduler name.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: pi
spec:
  launcherCreationPolicy: WaitForWorkersReady  # a placeholder keeps the launcher's room
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        metadata: &metadata
          labels:
            yunikorn.apache.org/queue: root.batch
            yunikorn.apache.org/app-id: pi
        spec:
          containers:
            - name: launcher
              image: mpioperator/mpi-pi:openmpi
              command: [mpirun, --allow-run-as-root, -n, "2", /home/mpiuser/pi]
              resources:
                requests: {cpu: "1"}
    Worker:
      replicas: 2
      template:
        metadata: *metadata
        spec:
          containers:
            - name: worker
              image: mpioperator/mpi-pi:openmpi
              resources:
                requests: {cpu: "1"}
