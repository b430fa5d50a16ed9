# The scheduler. One replica leads, and each keeps its own archive of the log. It needs no access to Kubernetes.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: tephra, namespace: tephra}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: tephra}
  serviceName: tephra
  template:
    metadata:
      labels: {app: tephra}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would be variables named TEPHRA_*
      priorityClassName: system-cluster-critical
      securityContext:
        fsGroup: 65532
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: tephra}
      containers:
        - name: daemon
          image: tephra
          args: [run, --config=/etc/tephra/scheduler.yaml, "--listen=0.0.0.0:8080"]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: tephra-redis, key: password}
            - {name: TEPHRA_REDIS, value: "redis://:$(REDIS_PASSWORD)@tephra-redis:6379"}
            - {name: TEPHRA_LOG_FORMAT, value: json}
            - {name: TEPHRA_DATA_DIR, value: /data}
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
          volumeMounts:
            - {name: config, mountPath: /etc/tephra}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: tephra-scheduler}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 25Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: tephra, namespace: tephra}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tephra}
