{{- if not .Values.keys.secret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "hutch.keys" $ }}
  labels: {{- include "hutch.labels" $ | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
# A tool that renders the chart away from the cluster makes new keys each time.
# That must fail, since stored secrets open only with the first master key.
immutable: true
{{- with lookup "v1" "Secret" .Release.Namespace (include "hutch.keys" $) }}
data: {{ toJson .data }}
{{- else }}
data:
  master-key: {{ randBytes 32 | sha256sum | b64enc }}
  cluster-key: {{ randBytes 32 | sha256sum | b64enc }}
  api-key: {{ randBytes 32 | sha256sum | trunc 40 | print "e2b_" | b64enc }}
{{- end }}
{{- end }}
