# One replica holds the lease, and the other stands by.
apiVersion: apps/v1
kind: Deployment
metadata: {name: tephra-bridge, namespace: tephra}
spec:
  replicas: 2
  selector:
    matchLabels: {app: tephra-bridge}
  template:
    metadata:
      labels: {app: tephra-bridge}
    spec:
      serviceAccountName: tephra-bridge
      enableServiceLinks: false # they would be variables named TEPHRA_*
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: tephra-bridge}
      containers:
        - name: bridge
          image: tephra
          args: [bridge, "--listen=0.0.0.0:8080"]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: tephra-redis, key: password}
            - {name: TEPHRA_REDIS, value: "redis://:$(REDIS_PASSWORD)@tephra-redis:6379"}
            - {name: TEPHRA_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: tephra-bridge, namespace: tephra}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tephra-bridge}
