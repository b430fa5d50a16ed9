# Two nodes of four GPUs. The GPUs are production's; research may borrow them while they are idle.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2}
status:
  allocatable: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: production}
spec:
  deserved: {cpu: 48, memory: 384Gi, nvidia.com/gpu: 8}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec:
  deserved: {cpu: 16, memory: 128Gi, nvidia.com/gpu: 0}
