# Three nodes, of which two are dedicated to a team, and three pods, of which one has a team.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: common}, status: &gpus {allocatable: {cpu: 64, pods: 110, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: speech-1, labels: {example.com/team: speech}}, status: *gpus}
  - {apiVersion: v1, kind: Node, metadata: {name: vision-1, labels: {example.com/team: vision}}, status: *gpus}
  - apiVersion: v1
    kind: Pod
    metadata: {name: detector, labels: {example.com/team: vision}}
    spec: {schedulerName: volcano, containers: [{name: main, resources: {limits: {nvidia.com/gpu: 8}}}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: notebook}
    spec: {schedulerName: volcano, containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: sweep}
    spec: {schedulerName: volcano, containers: [{name: main, resources: {limits: {nvidia.com/gpu: 6}}}]}
