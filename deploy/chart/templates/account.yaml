# Hutch never calls Kubernetes. This is for an identity toward the bucket.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "hutch.labels" $ | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
