# Research takes all eight GPUs: a notebook that may not be evicted, and a sweep that can shrink to one pod.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: notebook, namespace: research}
spec: {queue: research, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook-0
  namespace: research
  annotations: {scheduling.k8s.io/group-name: notebook, volcano.sh/preemptable: "false"}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 2, memory: 16Gi, nvidia.com/gpu: 1}}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: sweep, namespace: research}
spec: {queue: research, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-trial-0
  namespace: research
  annotations: {scheduling.k8s.io/group-name: sweep}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 2, memory: 16Gi, nvidia.com/gpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-trial-1
  namespace: research
  annotations: {scheduling.k8s.io/group-name: sweep}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 2, memory: 16Gi, nvidia.com/gpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-trial-2
  namespace: research
  annotations: {scheduling.k8s.io/group-name: sweep}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 2, memory: 16Gi, nvidia.com/gpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-trial-3
  namespace: research
  annotations: {scheduling.k8s.io/group-name: sweep}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 2, memory: 16Gi, nvidia.com/gpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-trial-4
  namespace: research
  annotations: {scheduling.k8s.io/group-name: sweep}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 2, memory: 16Gi, nvidia.com/gpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-trial-5
  namespace: research
  annotations: {scheduling.k8s.io/group-name: sweep}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 2, memory: 16Gi, nvidia.com/gpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-trial-6
  namespace: research
  annotations: {scheduling.k8s.io/group-name: sweep}
spec:
  schedulerName: tephra
  containers:
    - {name: main, image: trainer, resources: {limits: {cpu: 2, memory: 16Gi, nvidia.com/gpu: 1}}}
