# The rights that --act needs besides ../trial/rbac.yaml.
# Written from deploy/chart by `make manifests`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tephra-act}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status, persistentvolumes, persistentvolumeclaims]
    verbs: [patch]
  - apiGroups: ["scheduling.volcano.sh"]
    resources: [podgroups, queues/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [get]
  - apiGroups: ["scheduling.volcano.sh"]
    resources: [queues]
    verbs: [create]
  - apiGroups: ["resource.k8s.io"]
    resources: [deviceclasses]
    verbs: [get]
  - apiGroups: ["resource.k8s.io"]
    resources: [resourceclaims]
    verbs: [get, patch, update]
  - apiGroups: ["resource.k8s.io"]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tephra-act}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tephra-act}
subjects:
  - {kind: ServiceAccount, namespace: "tephra", name: tephra-bridge}
