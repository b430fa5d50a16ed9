{{/* What the workloads share. Unless it says otherwise, each template takes the root and the role. */}}

{{/* The selector, and the pod template up to its containers. */}}
{{- define "tephra.pods" -}}
{{- $ := first . }}{{ $role := index . 1 }}{{ $own := get $.Values $role -}}
selector:
  matchLabels: {app: {{ include "tephra.app" . }}}
template:
  metadata:
    labels:
      {{- include "tephra.labels" . | nindent 6 }}
    {{- with $own.podAnnotations }}
    annotations:
      {{- toYaml . | nindent 6 }}
    {{- end }}
  spec:
    {{- if has $role (list "bridge" "console") }}
    serviceAccountName: {{ include "tephra.app" . }}
    {{- else }}
    automountServiceAccountToken: false
    {{- end }}
    enableServiceLinks: false # they would be variables named TEPHRA_*
    {{- if and $.Values.priorityClassName (ne $role "console") }}
    priorityClassName: {{ $.Values.priorityClassName }}
    {{- end }}
    securityContext:
      {{- toYaml (eq $role "redis" | ternary $own $.Values).podSecurityContext | nindent 6 }}
    {{- with $.Values.image.pullSecrets }}
    imagePullSecrets:
      {{- range . }}
      - {name: {{ quote . }}}
      {{- end }}
    {{- end }}
    {{- with pick $own "nodeSelector" "tolerations" "affinity" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- if gt (int $own.replicas) 1 }}
    topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app: {{ include "tephra.app" . }}}
    {{- end }}
{{- end }}

{{/* A container of Tephra's image, without its arguments and mounts. */}}
{{- define "tephra.container" -}}
{{- $ := first . }}{{ $role := index . 1 }}{{ $own := get $.Values $role -}}
{{- $repository := required "set image.repository to where you pushed Tephra's image" $.Values.image.repository -}}
{{- $scheme := $own.tlsSecret | empty | ternary "HTTP" "HTTPS" -}}
name: {{ $role }}
image: {{ printf "%s:%s" $repository (coalesce $own.imageTag $.Values.image.tag $.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
env: # and not arguments, so that the commands of `kubectl exec` get them too
  {{- include "tephra.redisEnv" . | nindent 2 }}
  - {name: TEPHRA_CLUSTER, value: {{ quote $.Values.cluster }}}
  {{- if or (eq $role "daemon") (and (eq $role "console") $.Values.archive.existingClaim) }}
  - {name: TEPHRA_DATA_DIR, value: /data}
  {{- end }}
  - {name: TEPHRA_LOG_FORMAT, value: json}
  - {name: TEPHRA_LOG_LEVEL, value: {{ $.Values.logLevel }}}
  {{- with $own.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
ports:
  - {name: http, containerPort: 8080}
startupProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
  timeoutSeconds: 5
resources:
  {{- toYaml $own.resources | nindent 2 }}
securityContext:
  {{- toYaml $.Values.securityContext | nindent 2 }}
{{- end }}

{{/* The mounts of every container of Tephra's image. Takes the root. */}}
{{- define "tephra.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if .Values.redis.external.tls.caSecret }}
- {name: redis-ca, mountPath: /etc/redis-ca, readOnly: true}
{{- end }}
{{- if .Values.redis.external.tls.clientSecret }}
- {name: redis-client, mountPath: /etc/redis-client, readOnly: true}
{{- end }}
{{- end }}

{{/* The volumes of those mounts. Takes the root. */}}
{{- define "tephra.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- with .Values.redis.external.tls.caSecret }}
- {name: redis-ca, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
{{- end }}
{{- with .Values.redis.external.tls.clientSecret }}
- {name: redis-client, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- end }}

{{/* A volume for each pod of a StatefulSet. Takes the values that have its size and storageClass. */}}
{{- define "tephra.claims" -}}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ .size }}}
{{- end }}

{{/* A role's Service. Those of the daemons and the bridges are headless, since they only name the pods to scrape. */}}
{{- define "tephra.service" -}}
{{- $role := index . 1 -}}
---
apiVersion: v1
kind: Service
{{ include "tephra.metadata" . }}
spec:
  {{- if has $role (list "daemon" "bridge") }}
  clusterIP: None
  {{- end }}
  selector: {app: {{ include "tephra.app" . }}}
  ports:
    - {{ eq $role "redis" | ternary "{name: redis, port: 6379}" "{name: http, port: 8080}" }}
{{- end }}

{{- define "tephra.disruptionBudget" -}}
{{- if (first .).Values.disruptionBudgets -}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tephra.metadata" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: {{ include "tephra.app" . }}}
{{- end }}
{{- end }}

{{/* Takes the root, the role and the peers. A rule with no peers would admit everyone, so there is then no rule. */}}
{{- define "tephra.networkPolicy" -}}
{{- if (first .).Values.networkPolicy.enabled -}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tephra.metadata" . }}
spec:
  podSelector:
    matchLabels: {app: {{ include "tephra.app" . }}}
  policyTypes: [Ingress]
  {{- if last . }}
  ingress:
    - ports: [{port: {{ eq (index . 1) "redis" | ternary 6379 8080 }}}]
      from:
        {{- toYaml (last .) | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}
