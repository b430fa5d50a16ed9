# A gang of two workers and a launcher that requests nothing. It gets four GPUs back from the sweep.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: finetune, namespace: production}
spec: {queue: production, minMember: 3}
---
apiVersion: v1
kind: Pod
metadata:
  name: finetune-launcher-0
  namespace: production
  annotations: {scheduling.k8s.io/group-name: finetune}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer}
---
apiVersion: v1
kind: Pod
metadata:
  name: finetune-worker-0
  namespace: production
  annotations: {scheduling.k8s.io/group-name: finetune}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 2}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: finetune-worker-1
  namespace: production
  annotations: {scheduling.k8s.io/group-name: finetune}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 2}}}
