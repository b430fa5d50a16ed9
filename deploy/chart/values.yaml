# docs/guides/install.md shows these values in use. values.schema.json refuses a name that is not here.

# trial: only read the cluster, beside its present scheduler. act: bind and evict pods.
mode: trial

# The name of this cluster's log in Redis. Clusters that share a Redis need different names.
cluster: default

image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The scheduler configuration, as text. The daemons reload it without a restart. This is Volcano's Helm default.
config: |
  actions: "enqueue, allocate, backfill"
  tiers:
    - plugins:
        - name: priority
        - name: gang
          enablePreemptable: false
        - name: conformance
    - plugins:
        - name: overcommit
        - name: drf
          enablePreemptable: false
        - name: predicates
        - name: proportion
        - name: nodeorder
        - name: binpack
# A ConfigMap with the key scheduler.yaml, to use in place of `config`.
existingConfigMap: ""

logLevel: info

# Of the daemons, the bridges and Redis.
priorityClassName: system-cluster-critical
# GKE admits pods of a system-* class only to a namespace that has a quota for that class.
priorityQuota: true

# Of the daemons, the bridges and the console.
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
# Of every container.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Let a drain take only one daemon, one bridge and one console at a time.
disruptionBudgets: true

# Each of daemon, bridge, console and redis also takes nodeSelector, tolerations, affinity, podAnnotations and extraEnv.
daemon:
  replicas: 2
  # More options of `tephra run`, such as --retention=6h.
  extraArgs: []
  resources:
    requests: {cpu: "1", memory: 1Gi}

# Where the daemons keep the sessions that have left Redis.
archive:
  # Each daemon gets a volume of this size. Keep it above --archive-size, which is 20Gi by default.
  size: 25Gi
  storageClass: ""
  # A ReadWriteMany claim for all daemons instead. Only with this can the console read the archive.
  existingClaim: ""

bridge:
  replicas: 2
  # In place of image.tag, to hold the bridges back until the daemons are upgraded.
  imageTag: ""
  # More options of `tephra bridge`, such as --qps=500.
  extraArgs: []
  resources:
    requests: {cpu: "1", memory: 1Gi}

# Rights that the bridge needs only with the deviceshare plugin.
gpuSharing:
  # For deviceshare.VGPUEnable, as NAMESPACE/NAME. Volcano's is kube-system/volcano-vgpu-device-config.
  deviceConfigMap: ""
  # For deviceshare.NodeLockEnable. It lets an acting bridge patch nodes.
  nodeLock: false

console:
  enabled: true
  replicas: 1
  # The names by which browsers reach it, besides localhost and those of its Service.
  hosts: []
  # A kubernetes.io/tls Secret, with which the console itself serves HTTPS.
  tlsSecret: ""
  # An Ingress for `hosts`.
  ingress:
    enabled: false
    className: ""
    annotations: {}
    tlsSecret: ""
  extraArgs: []
  resources:
    requests: {cpu: 250m, memory: 1Gi}

redis:
  # A Secret with the passwords. Without it the chart makes one, and keeps its passwords across upgrades.
  # They become part of a URL: use letters and digits, or for an outside Redis percent-encode all else.
  existingSecret: ""
  # Each role's user, and the key of its password in that Secret. files/users.acl has their rights.
  users:
    daemon: {name: tephra-daemon, passwordKey: daemon}
    bridge: {name: tephra-bridge, passwordKey: bridge}
    console: {name: tephra-console, passwordKey: console}

  # With addresses here, the chart runs no Redis of its own.
  external:
    # Each is HOST:PORT: one server, some nodes of a Redis Cluster, or the Sentinels.
    addresses: []
    database: 0
    sentinel:
      # The name under which the Sentinels know the primary. Set it if the addresses are Sentinels.
      primary: ""
      # The Sentinels' own login, if they have one. The key is in redis.existingSecret.
      username: ""
      passwordKey: ""
    tls:
      enabled: false
      # A Secret with ca.crt, for a private authority.
      caSecret: ""
      # A kubernetes.io/tls Secret, if Redis asks for a client certificate.
      clientSecret: ""

  # The rest is for the chart's own Redis.
  image: redis:8
  # The key of the password of the user `default`, which may do everything. No process of Tephra's gets it.
  adminPasswordKey: admin
  # Twice the daemons' --retention-size.
  maxmemory: 2gb
  size: 10Gi
  storageClass: ""
  # More options of redis-server.
  extraArgs: []
  resources:
    requests: {cpu: 250m, memory: 3Gi}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 999
    fsGroup: 999
    seccompProfile: {type: RuntimeDefault}

# Who may connect to each pod. Each list holds NetworkPolicy peers, and an empty one admits no one.
networkPolicy:
  enabled: true
  # To the chart's own Redis, besides the daemons, the bridges and the console.
  redisFrom: []
  # To the metrics of the daemons and the bridges.
  metricsFrom: [{namespaceSelector: {}}]
  consoleFrom: [{namespaceSelector: {}}]

crds:
  # Volcano's PodGroup, Queue, HyperNode and Numatopology, for a cluster without Volcano. They outlast the release.
  install: false

# The first two need the Prometheus Operator. Give them the labels by which your Prometheus selects them.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
