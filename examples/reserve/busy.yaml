# One node, half taken for an hour, and a job that needs all of it.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: hour}
spec: {minMember: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: hour-0
  annotations: {scheduling.k8s.io/group-name: hour}
spec:
  schedulerName: tephra
  nodeName: gpu-1
  activeDeadlineSeconds: 3600
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 4}}
status: {phase: Running, startTime: "2026-01-01T00:00:00Z"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: large}
spec: {minMember: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: large-0
  annotations: {scheduling.k8s.io/group-name: large}
spec:
  schedulerName: tephra
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 8}}
