# Three racks of two 8-GPU nodes. Racks a and b share a spine. Each rack names its nodes in another way.
apiVersion: v1
kind: Node
metadata: {name: gpu-a1}
status:
  allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-a2}
status:
  allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-b1}
status:
  allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-b2}
status:
  allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-c1, labels: {example.com/rack: c}}
status:
  allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-c2, labels: {example.com/rack: c}}
status:
  allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack-a}
spec:
  tier: 1
  tierName: rack
  members:
    - type: Node
      selector: {exactMatch: {name: gpu-a1}}
    - type: Node
      selector: {exactMatch: {name: gpu-a2}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack-b}
spec:
  tier: 1
  tierName: rack
  members:
    - type: Node
      selector: {regexMatch: {pattern: "^gpu-b[0-9]+$"}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack-c}
spec:
  tier: 1
  tierName: rack
  members:
    - type: Node
      selector: {labelMatch: {matchLabels: {example.com/rack: c}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: spine-1}
spec:
  tier: 2
  tierName: spine
  members:
    - type: HyperNode
      selector: {exactMatch: {name: rack-a}}
    - type: HyperNode
      selector: {exactMatch: {name: rack-b}}
