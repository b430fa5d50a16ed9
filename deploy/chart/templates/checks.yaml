{{- /* Values that are each valid, but not together. */ -}}
{{- $outside := .Values.redis.external }}
{{- if and $outside.addresses (not .Values.redis.existingSecret) }}
{{- fail "an external Redis needs redis.existingSecret, with the passwords of its users" }}
{{- end }}
{{- if and (not $outside.addresses) (or $outside.sentinel.primary $outside.tls.enabled) }}
{{- fail "Sentinel and TLS are for an external Redis: set redis.external.addresses" }}
{{- end }}
{{- if and (or $outside.tls.caSecret $outside.tls.clientSecret) (not $outside.tls.enabled) }}
{{- fail "certificates for Redis need redis.external.tls.enabled" }}
{{- end }}
{{- if and (or $outside.sentinel.username $outside.sentinel.passwordKey) (not $outside.sentinel.primary) }}
{{- fail "a login for the Sentinels needs redis.external.sentinel.primary" }}
{{- end }}
{{- $names := list "default" }}
{{- range .Values.redis.users }}{{ $names = append $names .name }}{{ end }}
{{- if and (not $outside.addresses) (ne (len (uniq $names)) (len $names)) }}
{{- fail "in the chart's own Redis, redis.users need names that differ from each other and from `default`" }}
{{- end }}
{{- if and .Values.console.ingress.enabled (not .Values.console.hosts) }}
{{- fail "console.ingress needs console.hosts" }}
{{- end }}
