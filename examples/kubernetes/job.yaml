# A gang of four from a plain Job: its pods are placed together, or not at all.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: hello}
spec: {minMember: 4}
---
apiVersion: batch/v1
kind: Job
metadata: {name: hello}
spec:
  parallelism: 4
  completions: 4
  podFailurePolicy:
    rules:
      - action: Ignore # or an eviction would count against backoffLimit
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: hello}
    spec:
      schedulerName: tephra
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources:
            requests: {cpu: 500m}
