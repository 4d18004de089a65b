{{- define "hutch.labels" -}}
app.kubernetes.io/name: hutch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The labels of a component's pods. It takes (list $ COMPONENT). */}}
{{- define "hutch.component" -}}
{{ include "hutch.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* It takes (list $ TAG), where an empty tag means image.tag. */}}
{{- define "hutch.image" -}}
{{- $image := (first .).Values.image -}}
image: {{ printf "%s:%s" (required "set image.repository: `make image` builds and pushes one" $image.repository) (include "hutch.text" (last . | default $image.tag | required "set image.tag")) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* A value as a flag takes it. Helm would print a large number with an exponent. */}}
{{- define "hutch.text" -}}
{{- if kindIs "slice" . }}{{ join "," . }}{{ else if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end }}

{{- define "hutch.keys" -}}
{{ .Values.keys.secret | default (print .Release.Name "-keys") }}
{{- end }}

{{- define "hutch.claim" -}}
{{- if and .Values.volumes.storageClass (not .Values.volumes.size) }}{{ fail "set volumes.size with volumes.storageClass" }}{{ end -}}
{{ .Values.volumes.existingClaim | default (ternary (print .Release.Name "-volumes") "" (ne .Values.volumes.size "")) }}
{{- end }}

{{- define "hutch.url" -}}
{{- if .Values.url }}{{ .Values.url }}
{{- else if .Values.ingress.host }}https://{{ .Values.ingress.host }}
{{- else }}http://{{ .Release.Name }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
{{- end }}
{{- end }}

{{/* What the pods of both roles have in common. It takes (list $ ROLE). */}}
{{- define "hutch.pod" -}}
{{- $ := first . }}{{ $own := get $.Values (last .) -}}
metadata:
  labels: {{- include "hutch.component" . | nindent 4 }}
  annotations:
    {{- $annotations := dict "prometheus.io/scrape" "true" "prometheus.io/port" "9773" }}
    {{- if eq (last .) "node" }}{{ $_ := set $annotations "cluster-autoscaler.kubernetes.io/enable-ds-eviction" "true" }}{{ end }}
    {{- merge dict $own.podAnnotations $annotations | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ $.Release.Name }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
  nodeSelector: {{ merge dict $own.nodeSelector (dict "kubernetes.io/os" "linux") | toJson }}
  tolerations: {{ toJson $own.tolerations }}
{{- end }}

{{/* The same for containers. It takes (list $ ROLE SETTINGS), and ends within env. */}}
{{- define "hutch.container" -}}
{{- $ := first . }}{{ $role := index . 1 }}{{ $own := get $.Values $role -}}
name: hutch
{{ include "hutch.image" (list $ $own.tag) }}
args: [serve, --role, {{ $role }}]
resources: {{ toJson $own.resources }}
readinessProbe:
  httpGet: {path: /ready, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 5
startupProbe:
  httpGet: {path: /live, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 300
# A busy machine must not be taken for a dead one.
livenessProbe:
  httpGet: {path: /live, port: metrics}
  periodSeconds: 20
  timeoutSeconds: 20
  failureThreshold: 15
{{- with $.Values.bucket.secret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
env:
  {{- $common := dict "bucket" (required "set bucket.url" $.Values.bucket.url) "metrics-listen" ":9773" "log-format" "json" "data-dir" "/var/lib/hutch/data" "drain-timeout" (print $.Values.node.drainSeconds "s") }}
  {{- range $name, $value := mergeOverwrite $common (last .) $.Values.settings $own.settings }}
  - {name: HUTCH_{{ $name | upper | replace "-" "_" }}, value: {{ include "hutch.text" $value | quote }}}
  {{- end }}
  {{- range $own.env }}
  - {{ toJson . }}
  {{- end }}
  - name: HUTCH_CLUSTER_KEY
    valueFrom: {secretKeyRef: {name: {{ include "hutch.keys" $ }}, key: cluster-key}}
{{- end }}
