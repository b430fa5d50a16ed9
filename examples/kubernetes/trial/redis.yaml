# One Redis with its log on a volume. Whoever can write to it can have any pod evicted, so it has a password:
#   kubectl -n tephra create secret generic tephra-redis --from-literal=password="$(openssl rand -hex 24)"
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: tephra-redis, namespace: tephra}
spec:
  serviceName: tephra-redis
  selector:
    matchLabels: {app: tephra-redis}
  template:
    metadata:
      labels: {app: tephra-redis}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-cluster-critical
      securityContext:
        runAsUser: 999
        fsGroup: 999
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8
          command:
            - sh
            - -c
            - |
              cat > /tmp/redis.conf <<END
              dir /data
              appendonly yes
              appendfsync always
              save ""
              maxmemory 2gb
              maxmemory-policy noeviction
              requirepass "$REDISCLI_AUTH"
              END
              exec redis-server /tmp/redis.conf
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: tephra-redis, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli ping | grep -q PONG"]
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata: {name: tephra-redis, namespace: tephra}
spec:
  selector: {app: tephra-redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tephra-redis, namespace: tephra}
spec:
  podSelector:
    matchLabels: {app: tephra-redis}
  ingress:
    - from:
        - podSelector: {}
