# docs/guides/install.md shows these values in use. values.schema.json rejects any value that is not listed here.

# trial: only read the cluster, while its current scheduler keeps running. act: bind and evict pods.
mode: trial

# The name of this cluster's log in Redis. Clusters that share a Redis need different names.
cluster: default

image:
  # Required: the repository to which you pushed the image that the Dockerfile builds.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of image pull Secrets.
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

# The priority class of the daemons, the bridges and Redis.
priorityClassName: system-cluster-critical
# Create a ResourceQuota for that class. Without one, GKE refuses pods of a system-* priority class.
priorityQuota: true

# The pod security context of the daemons, the bridges and the console.
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
# The security context of every container.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Create PodDisruptionBudgets, so that a drain evicts only one daemon, one bridge and one console at a time.
disruptionBudgets: true

# Each of daemon, bridge, console and redis also takes nodeSelector, tolerations, affinity, podAnnotations and extraEnv.
daemon:
  replicas: 2
  # More options of `tephra run`, such as --retention=6h.
  extraArgs: []
  resources:
    requests: {cpu: "1", memory: 1Gi}

# The volumes on which the daemons archive the sessions that are trimmed from Redis.
archive:
  # Each daemon gets a volume of this size. Keep it above --archive-size, which is 20Gi by default.
  size: 25Gi
  storageClass: ""
  # A ReadWriteMany PVC that all daemons share instead. The console can read the archive only with this.
  existingClaim: ""

bridge:
  replicas: 2
  # Overrides image.tag, to keep the bridges on the old version until the daemons are upgraded.
  imageTag: ""
  # More options of `tephra bridge`, such as --qps=500.
  extraArgs: []
  resources:
    requests: {cpu: "1", memory: 1Gi}

# Rights that the bridge needs only with the deviceshare plugin.
gpuSharing:
  # For deviceshare.VGPUEnable: the device ConfigMap, as NAMESPACE/NAME.
  # Volcano's is kube-system/volcano-vgpu-device-config.
  deviceConfigMap: ""
  # For deviceshare.NodeLockEnable: let the bridge patch nodes when mode is act.
  nodeLock: false

console:
  enabled: true
  replicas: 1
  # The host names by which browsers reach the console, besides localhost and the names of its Service.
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
  # A Secret with the Redis passwords. Without it the chart creates one, and keeps its passwords across upgrades.
  # The passwords become part of a URL. Use letters and digits, or with an external Redis percent-encode the rest.
  existingSecret: ""
  # Each component's Redis user, and the key of its password in that Secret. files/users.acl has the users' rights.
  users:
    daemon: {name: tephra-daemon, passwordKey: daemon}
    bridge: {name: tephra-bridge, passwordKey: bridge}
    console: {name: tephra-console, passwordKey: console}

  # An external Redis. If it has addresses, the chart runs no Redis of its own.
  external:
    # Each address is HOST:PORT. List one server, some nodes of a Redis Cluster, or the Sentinels.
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
      # A Secret with ca.crt, for a private certificate authority.
      caSecret: ""
      # A kubernetes.io/tls Secret, if Redis asks for a client certificate.
      clientSecret: ""

  # The remaining values apply only to the chart's own Redis.
  image: redis:8
  # The Secret's key for the password of the Redis user `default`, which may do everything. Tephra does not use it.
  adminPasswordKey: admin
  # Keep this at twice the daemons' --retention-size.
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
  # Who may connect to the chart's own Redis, besides the daemons, the bridges and the console.
  redisFrom: []
  # Who may connect to the metrics ports of the daemons and the bridges.
  metricsFrom: [{namespaceSelector: {}}]
  # Who may connect to the console.
  consoleFrom: [{namespaceSelector: {}}]

crds:
  # Install the CRDs of PodGroup, Queue, HyperNode and Numatopology, for a cluster without Volcano.
  # `helm uninstall` leaves them in place.
  install: false

# serviceMonitor and alerts need the Prometheus Operator. Give them the labels by which your Prometheus selects them.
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
