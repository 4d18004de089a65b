apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "hutch.labels" $ | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "hutch.component" (list $ "control") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
# This one is apart so that it stays inside the cluster, whatever service.type is.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-join
  labels: {{- include "hutch.labels" $ | nindent 4 }}
spec:
  selector: {{- include "hutch.component" (list $ "control") | nindent 4 }}
  ports:
    - {name: cluster, port: 3774, targetPort: cluster}
