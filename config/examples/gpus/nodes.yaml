# Two racks of H100s and one T4 node. On a real cluster only the labels are yours to set.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: h100-1
      labels: &r1 {nvidia.com/gpu.product: NVIDIA-H100, example.com/block: b1, example.com/rack: r1}
    status: &eight
      capacity: &room {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
      allocatable: *room
      conditions: [{type: Ready, status: "True"}]
  - {apiVersion: v1, kind: Node, metadata: {name: h100-2, labels: *r1}, status: *eight}
  - {apiVersion: v1, kind: Node, metadata: {name: h100-3, labels: *r1}, status: *eight}
  - apiVersion: v1
    kind: Node
    metadata:
      name: h100-4
      labels: &r2 {nvidia.com/gpu.product: NVIDIA-H100, example.com/block: b1, example.com/rack: r2}
    status: *eight
  - {apiVersion: v1, kind: Node, metadata: {name: h100-5, labels: *r2}, status: *eight}
  - apiVersion: v1
    kind: Node
    metadata:
      name: t4-1
      labels: {nvidia.com/gpu.product: Tesla-T4, example.com/block: b2, example.com/rack: r3}
    status: *eight
