# One node with two shared cards. The last pod of `summarize` fits what is left in total, but neither card.
apiVersion: v1
kind: Node
metadata:
  name: t4-1
  annotations:
    volcano.sh/node-vgpu-register: "GPU-a,10,15360,NVIDIA-Tesla T4,true,hami-core:GPU-b,10,15360,NVIDIA-Tesla T4,true,hami-core:"
status:
  allocatable: {cpu: 32, memory: 128Gi, volcano.sh/vgpu-number: 20, volcano.sh/vgpu-memory: 30720, volcano.sh/vgpu-cores: 200}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: embed}
spec:
  replicas: 1
  selector: {matchLabels: {app: embed}}
  template:
    metadata: {labels: {app: embed}}
    spec:
      schedulerName: tephra
      containers:
        - name: main
          resources:
            limits: {cpu: 2, volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory-percentage: 10, volcano.sh/vgpu-cores: 20}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: summarize}
spec:
  replicas: 3
  selector: {matchLabels: {app: summarize}}
  template:
    metadata: {labels: {app: summarize}}
    spec:
      schedulerName: tephra
      containers:
        - name: main
          resources:
            limits: {cpu: 2, volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory: 9000}
