# It already runs, on half a node of rack c.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: notebook}
spec:
  minMember: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook-0
  annotations: {scheduling.k8s.io/group-name: notebook}
spec:
  schedulerName: tephra
  nodeName: gpu-c1
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 4}}
status: {phase: Running}
---
# Two stages of two nodes: each stage within a rack, and both under one spine.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: pipeline}
spec:
  minMember: 4
  networkTopology: {mode: hard, highestTierName: spine}
  subGroupPolicy:
    - name: stage
      matchLabelKeys: [stage]
      subGroupSize: 2
      minSubGroups: 2
      networkTopology: {mode: hard, highestTierName: rack}
---
apiVersion: v1
kind: Pod
metadata:
  name: pipeline-0
  labels: {stage: "0"}
  annotations: {scheduling.k8s.io/group-name: pipeline}
spec:
  schedulerName: tephra
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Pod
metadata:
  name: pipeline-1
  labels: {stage: "0"}
  annotations: {scheduling.k8s.io/group-name: pipeline}
spec:
  schedulerName: tephra
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Pod
metadata:
  name: pipeline-2
  labels: {stage: "1"}
  annotations: {scheduling.k8s.io/group-name: pipeline}
spec:
  schedulerName: tephra
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Pod
metadata:
  name: pipeline-3
  labels: {stage: "1"}
  annotations: {scheduling.k8s.io/group-name: pipeline}
spec:
  schedulerName: tephra
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 8}}
---
# Two whole nodes in one rack.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: tensor}
spec:
  minMember: 2
  networkTopology: {mode: hard, highestTierAllowed: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: tensor-0
  annotations: {scheduling.k8s.io/group-name: tensor}
spec:
  schedulerName: tephra
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Pod
metadata:
  name: tensor-1
  annotations: {scheduling.k8s.io/group-name: tensor}
spec:
  schedulerName: tephra
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 8}}
