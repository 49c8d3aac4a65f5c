partitions:
  - name: default
    topology: [example.com/block, example.com/rack]
    flavors:
      - {name: example.com/h100, resource: nvidia.com/gpu, nodeselector: {nvidia.com/gpu.product: NVIDIA-H100}}
      - {name: example.com/t4, resource: nvidia.com/gpu, nodeselector: {nvidia.com/gpu.product: Tesla-T4}}
    queues:
      - name: root
        submitacl: "*"
        queues:
          - name: training
            resources:
              guaranteed: {example.com/h100: 16}
              max: {example.com/h100: 32}
          - name: notebooks
            resources:
              max: {example.com/h100: 0}
