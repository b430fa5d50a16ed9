# The rights that a trial needs. They allow no write.
# Written from deploy/chart by `make manifests`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tephra-observe}
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces, services, replicationcontrollers, resourcequotas, persistentvolumes, persistentvolumeclaims, pods]
    verbs: [list, watch]
  - apiGroups: ["scheduling.k8s.io"]
    resources: [priorityclasses, podgroups]
    verbs: [list, watch]
  - apiGroups: ["scheduling.volcano.sh"]
    resources: [queues, podgroups]
    verbs: [list, watch]
  - apiGroups: ["topology.volcano.sh"]
    resources: [hypernodes]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [replicasets, statefulsets, daemonsets]
    verbs: [list, watch]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: ["storage.k8s.io"]
    resources: [storageclasses, csinodes]
    verbs: [list, watch]
  - apiGroups: ["nodeinfo.volcano.sh"]
    resources: [numatopologies]
    verbs: [list, watch]
  - apiGroups: ["resource.k8s.io"]
    resources: [deviceclasses, resourceslices, resourceclaimtemplates, resourceclaims]
    verbs: [list, watch]
  - apiGroups: ["batch.volcano.sh"]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: ["scheduling.x-k8s.io"]
    resources: [podgroups]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tephra-observe}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tephra-observe}
subjects:
  - {kind: ServiceAccount, namespace: "tephra", name: tephra-bridge}
