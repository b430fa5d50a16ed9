# Workloads, which `tephra schedule` and `tephra apply` expand to pods as their controllers would.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train}
spec:
  minAvailable: 3
  tasks:
    - name: head
      replicas: 1
      template:
        spec:
          containers: [{name: main, image: trainer, resources: {requests: {cpu: 2, memory: 8Gi}}}]
    - name: worker
      replicas: 4
      minAvailable: 2
      template:
        spec:
          containers: [{name: main, image: trainer, resources: {limits: {cpu: 4, nvidia.com/gpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: serve}
spec:
  replicas: 2
  selector: {matchLabels: {app: serve}}
  template:
    metadata: {labels: {app: serve}}
    spec:
      schedulerName: tephra
      containers: [{name: main, image: server, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
