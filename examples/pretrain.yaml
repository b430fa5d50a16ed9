# A gang that needs both nodes whole. The notebook keeps one of them, so nobody is evicted for it.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: pretrain, namespace: production}
spec: {queue: production, minMember: 2}
---
apiVersion: v1
kind: Pod
metadata:
  name: pretrain-worker-0
  namespace: production
  annotations: {scheduling.k8s.io/group-name: pretrain}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 4}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: pretrain-worker-1
  namespace: production
  annotations: {scheduling.k8s.io/group-name: pretrain}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 4}}}
