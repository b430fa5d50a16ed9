{{/* The daemons' name, and the prefix of every other name. The alert rules need scrape jobs that start with "tephra". */}}
{{- define "tephra.name" -}}
{{- hasPrefix "tephra" .Release.Name | ternary .Release.Name (print "tephra-" .Release.Name) | trunc 44 | trimSuffix "-" -}}
{{- end }}

{{/* The name of a role's workload and Service, and its pods' label `app`. Takes the root and the role. */}}
{{- define "tephra.app" -}}
{{- $role := index . 1 -}}
{{- include "tephra.name" (first .) }}{{ if ne $role "daemon" }}-{{ $role }}{{ end -}}
{{- end }}

{{/* Takes the root and the role. */}}
{{- define "tephra.labels" -}}
app: {{ include "tephra.app" . }}
app.kubernetes.io/name: tephra
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* The metadata of an object that is named after its role. Takes the root and the role. */}}
{{- define "tephra.metadata" -}}
metadata:
  name: {{ include "tephra.app" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "tephra.labels" . | nindent 4 }}
{{- end }}
