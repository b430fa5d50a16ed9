apiVersion: v1
kind: Namespace
metadata:
  name: tephra
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tephra-bridge, namespace: tephra}
