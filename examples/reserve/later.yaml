# Two jobs that would fit the idle half. Only one says when it will end.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: endless}
spec: {minMember: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: endless-0
  annotations: {scheduling.k8s.io/group-name: endless}
spec:
  schedulerName: tephra
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 4}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: short}
spec: {minMember: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: short-0
  annotations: {scheduling.k8s.io/group-name: short}
spec:
  schedulerName: tephra
  activeDeadlineSeconds: 1200
  containers:
    - name: main
      image: trainer
      resources: {limits: {nvidia.com/gpu: 4}}
