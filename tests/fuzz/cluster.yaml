# A crowded cluster with every kind, and most fields, that manifests are read for. The fuzzer starts from it.
apiVersion: v1
kind: ConfigMap
metadata: {name: scheduler}
data:
  volcano-scheduler.conf: |
    actions: enqueue, allocate, backfill, preempt, reclaim, shuffle, reserve
    configurations: [{name: reserve, arguments: {after: 0s, hold: 10m, maxJobs: 2}}]
    tephra: {schedulerNames: [tephra, volcano], defaultQueue: default}
    tiers:
      - plugins:
          - {name: priority}
          - {name: gang}
          - {name: conformance}
          - {name: pdb}
          - {name: cdp}
          - {name: sla, arguments: {sla-waiting-time: 35s}}
      - plugins:
          - {name: overcommit, arguments: {overcommit-factor: 9.5}}
          - {name: drf, enablePreemptable: false}
          - {name: predicates}
          - {name: capacity, enableHierarchy: true}
          - {name: nodeorder, arguments: {leastrequested.weight: 2}}
          - {name: binpack, arguments: {binpack.resources: nvidia.com/gpu, binpack.cpu: 2}}
          - {name: resourcequota}
          - {name: nodegroup, arguments: {strict: false}}
          - {name: task-topology}
          - {name: usage}
          - {name: deviceshare, arguments: {deviceshare.VGPUEnable: true, deviceshare.SchedulePolicy: binpack}}
          - {name: fragmentation}
          - {name: network-topology-aware}
          - {name: tdm, arguments: {tdm.revocable-zone.night: "23:00-00:05"}}
          - {name: resource-strategy-fit, arguments: {resources: {cpu: {type: MostAllocated, weight: 2}}}}
---
apiVersion: v1
kind: NodeList
items:
  - metadata:
      name: n1
      uid: u1
      creationTimestamp: 2025-01-01T00:00:00Z
      labels: {topology.kubernetes.io/zone: a, rank: "3", volcano.sh/nodegroup-name: g}
      annotations: {volcano.sh/oversubscription-cpu: "1000"}
    status:
      allocatable: &room {cpu: 8, memory: 32Gi, nvidia.com/gpu: 4, pods: 30}
      conditions: [{type: Ready, status: "True"}]
      images: [{names: ["trainer:latest"], sizeBytes: 900000000}]
  - metadata: {name: n2, labels: {topology.kubernetes.io/zone: b}}
    spec: {unschedulable: false, taints: [{key: spot, value: "true", effect: PreferNoSchedule}]}
    status: {capacity: {<<: *room, cpu: 6}}
---
- {kind: Queue, metadata: {name: team}, spec: {capability: {cpu: 99}, deserved: {cpu: 12, nvidia.com/gpu: 8}}}
- kind: Queue
  metadata: {name: a, annotations: {volcano.sh/hierarchy: root/team/a, volcano.sh/hierarchy-weights: 1/2/1}}
  spec: {weight: 1, parent: team, reclaimable: true, deserved: {cpu: 2}, dequeueStrategy: fifo}
  status: {state: Open}
- kind: Queue
  metadata: {name: b}
  spec:
    weight: 3
    priority: 1
    parent: team
    deserved: {cpu: 10, memory: 32Gi, nvidia.com/gpu: 8}
    guarantee: {resource: {cpu: 1}}
    affinity: {nodeGroupAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [g]}}
- {kind: PriorityClass, metadata: {name: high}, value: 100, globalDefault: false, preemptionPolicy: PreemptLowerPriority}
- {kind: Namespace, metadata: {name: default, labels: {team: a}}}
- {kind: Service, metadata: {name: web}, spec: {selector: {app: web}}}
- {kind: NodeUsage, metadata: {name: all}, measuredAt: 2026-01-01T00:00:00Z, cpu: {n1: 70.5}, memory: {n2: 10}}
- {kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {requests.cpu: 90}}, status: {used: {requests.cpu: 1}}}
- kind: PodDisruptionBudget
  metadata: {name: old}
  spec: {selector: {matchLabels: {app: old}}}
  status: {disruptionsAllowed: 2, disruptedPods: {gone: 2026-01-01T00:00:00Z}}
- kind: HyperNode
  metadata: {name: rack}
  spec:
    tier: 1
    tierName: rack
    members:
      - {type: Node, selector: {regexMatch: {pattern: "^n[12]$"}}}
      - {type: Node, selector: {labelMatch: {matchLabels: {rank: "3"}}}}
- kind: HyperNode
  metadata: {name: spine}
  spec: {tier: 2, members: [{type: HyperNode, selector: {exactMatch: {name: rack}}}]}
- kind: StorageClass
  metadata: {name: disk}
  provisioner: csi
  volumeBindingMode: WaitForFirstConsumer
  allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [a, b]}]}]
- {kind: CSINode, metadata: {name: n1}, spec: {drivers: [{name: csi, allocatable: {count: 2}}]}}
- kind: PersistentVolume
  metadata: {name: pv}
  spec:
    storageClassName: disk
    capacity: {storage: 2Gi}
    accessModes: [ReadWriteOnce]
    csi: {driver: csi}
    claimRef: {name: data, namespace: default}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: rank, operator: Exists}]}]}}
- kind: PersistentVolumeClaim
  metadata: {name: data}
  spec: &claim {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- kind: PodGroup
  metadata: {name: old, annotations: {volcano.sh/jdb-max-unavailable: 50%, tephra/run-time: 1h}}
  spec: {minMember: 1, queue: a, minResources: {cpu: 1}}
  status: {phase: Running}
- kind: Pod
  metadata: &old
    name: old-0
    labels: {app: old}
    annotations:
      scheduling.k8s.io/group-name: old
      volcano.sh/cooldown-time: 1s
      volcano.sh/preemptable: "true"
      volcano.sh/last-checkpoint-time: 2025-12-31T23:30:00Z
      tephra/essential: "false"
  spec: {nodeName: n1, containers: &large [{name: main, resources: {requests: {cpu: 5}}}]}
  status:
    phase: Running
    startTime: 2025-12-31T23:00:00Z
    conditions: [{type: PodScheduled, status: "True", lastTransitionTime: 2025-12-31T23:00:00Z}]
    containerStatuses: [{name: main, resources: {requests: {cpu: 6}}, allocatedResources: {cpu: 6}}]
- {kind: Pod, metadata: {<<: *old, name: old-1}, spec: {nodeName: n2, containers: *large}, status: {phase: Running}}
- kind: Pod
  metadata:
    generateName: picky-
    labels: {app: picky, spark-role: driver}
    annotations:
      scheduling.volcano.sh/queue-name: b
      volcano.sh/task-priority: "5"
      volcano.sh/resource-strategy-scoring-type: MostAllocated
      volcano.sh/resource-strategy-weight: '{"cpu": 2}'
  spec:
    schedulerName: tephra
    activeDeadlineSeconds: 60
    overhead: {cpu: 10m}
    initContainers: [{name: proxy, restartPolicy: Always, resources: {limits: {cpu: 0.1}}}]
    containers: [{name: main, image: trainer, ports: [{hostPort: 80, protocol: TCP}]}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
    nodeSelector: {topology.kubernetes.io/zone: a}
    tolerations: [{key: spot, operator: Exists}]
    topologySpreadConstraints:
      - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, minDomains: 1, labelSelector: {}, matchLabelKeys: [app]}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: rank, operator: Gt, values: ["2"]}]}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 5, preference: {matchFields: [{key: metadata.name, operator: In, values: [n1]}]}}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 9, podAffinityTerm: {topologyKey: rank, labelSelector: {}, namespaceSelector: {}}}
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: picky}}, namespaces: [default]}
- apiVersion: batch.volcano.sh/v1alpha1
  kind: Job
  metadata: {name: train, annotations: {volcano.sh/task-topology-affinity: "head,worker", sla-waiting-time: 1h}}
  spec:
    minAvailable: 3
    queue: b
    priorityClassName: high
    networkTopology: {mode: hard, highestTierAllowed: 2}
    policies: [{event: PodEvicted, action: RestartJob, timeout: 1m}]
    tasks:
      - {name: head, replicas: 1, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}}
      - name: worker
        replicas: 2
        policies: [{exitCode: 3, action: AbortJob}, {events: ["*"], action: RestartPartition}]
        partitionPolicy: {totalPartitions: 2, partitionSize: 1, minPartitions: 2, networkTopology: {highestTierName: rack}}
        template: {spec: {containers: [{name: main, resources: {limits: {cpu: 2, nvidia.com/gpu: 1}}}]}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, annotations: {scheduling.volcano.sh/group-min-member: "2"}}
  spec:
    replicas: 2
    selector: {matchLabels: {app: web}}
    template: &small
      metadata: {labels: {app: web}}
      spec: {schedulerName: volcano, containers: [{name: main, resources: {requests: {cpu: 100m, memory: 1.5Gi}}}]}
- kind: StatefulSet
  metadata: {name: store}
  spec: {template: *small, ordinals: {start: 1}, volumeClaimTemplates: [{metadata: {name: data}, spec: *claim}]}
- {kind: Job, metadata: {name: once}, spec: {template: *small, parallelism: 2, completions: 3}, status: {succeeded: 2}}
- kind: Job
  metadata: {name: large}
  spec:
    queue: b
    volumes: [{volumeClaim: *claim}]
    tasks: [{replicas: 2, template: {spec: {containers: *large}}}]
---
- kind: ConfigMap
  metadata: {name: volcano-vgpu-device-config, namespace: kube-system}
  data:
    device-config.yaml: |
      nvidia:
        resourceCountName: volcano.sh/vgpu-number
        gpuMemoryFactor: 1
        knownMigGeometries:
          - models: [A100]
            allowedGeometries: [{group: halves, geometries: [{name: 3g.20gb, memory: 20480, count: 2}]}]
- kind: Node
  metadata:
    name: shared
    annotations: {volcano.sh/node-vgpu-register: "GPU-a,7,40960,NVIDIA A100,true,mig:GPU-b,7,40960,NVIDIA A100,false,mig:"}
  status: {allocatable: {volcano.sh/vgpu-number: 14, volcano.sh/vgpu-memory: 81920, volcano.sh/vgpu-cores: 200}}
- kind: Pod
  metadata: {name: cut, annotations: {volcano.sh/vgpu-ids-new: "GPU-a[halves-0],NVIDIA,5000,10:"}}
  spec:
    nodeName: shared
    containers: &cards
      - {name: main, resources: {limits: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory: 5000, volcano.sh/vgpu-cores: 10}}}
- kind: Pod
  metadata:
    name: slice
    annotations:
      {scheduling.volcano.sh/queue-name: a, nvidia.com/use-gputype: a100, volcano.sh/vgpu-mode: mig, volcano.sh/vgpu-podgroup-policy: spread}
  spec: {schedulerName: tephra, containers: *cards}
---
- kind: DeviceClass
  metadata: {name: gpu}
  spec: {selectors: [{cel: {expression: "device.driver == 'gpu.example'"}}], extendedResourceName: example.com/gpu}
- kind: ResourceSlice
  metadata: {name: shared-gpus}
  spec:
    driver: gpu.example
    nodeName: shared
    pool: {name: shared, generation: 2, resourceSliceCount: 1}
    sharedCounters: [{name: card, counters: {slices: {value: 7}}}]
    devices:
      - name: gpu-0
        attributes: &attributes {root: {string: a}, index: {int: 0}, fast: {bool: true}, cuda: {version: 8.0.0}}
        capacity: {memory: {value: 40Gi}}
        consumesCounters: [{counterSet: card, counters: {slices: {value: 4}}}]
      - {name: gpu-1, attributes: *attributes, taints: [{key: hot, effect: NoSchedule}]}
      - {name: gpu-2, attributes: *attributes}
      - {name: gpu-3, allowMultipleAllocations: true}
- kind: ResourceClaimTemplate
  metadata: {name: pair}
  spec:
    spec:
      devices:
        requests:
          - name: gpus
            firstAvailable:
              - {name: all, deviceClassName: gpu, allocationMode: All}
              - name: two
                deviceClassName: gpu
                count: 2
                selectors: [{cel: {expression: "device.attributes['gpu.example'].cuda.major() >= 8"}}]
                tolerations: [{key: hot, operator: Exists}]
        constraints: [{requests: [gpus/two], matchAttribute: gpu.example/root}]
- kind: ResourceClaim
  metadata: {name: held}
  spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}
  status:
    allocation:
      devices: {results: [{request: gpu, driver: gpu.example, pool: shared, device: gpu-2}]}
      nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [shared]}]}]}
    reservedFor: [{resource: pods, name: gone, uid: gone}]
- kind: Pod
  metadata: {name: claimer, annotations: {scheduling.volcano.sh/queue-name: a}}
  spec:
    schedulerName: tephra
    containers: [{name: main}]
    resourceClaims: [{name: own, resourceClaimTemplateName: pair}, {name: common, resourceClaimName: held}]
- kind: Numatopology
  metadata: {name: pinned}
  spec:
    policies: {CPUManagerPolicy: static, TopologyManagerPolicy: restricted}
    numares: {cpu: {allocatable: "0-2,3", capacity: 4}}
    resReserved: {cpu: 500m}
    cpuDetail: {"0": {}, "1": {core: 1}, "2": {numa: 1, socket: 1}, "3": {numa: 1, socket: 1, core: 1}}
