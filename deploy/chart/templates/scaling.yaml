{{- if .Values.scaling.enabled }}
{{- $seat := list $ "seat" }}
# An autoscaler adds no machine for a DaemonSet. It does for these idle pods, each
# of which needs a machine to itself.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-seats
  labels: {{- include "hutch.component" $seat | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "hutch.component" $seat | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    metadata:
      labels: {{- include "hutch.component" $seat | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ merge dict .Values.node.nodeSelector (dict "kubernetes.io/os" "linux") | toJson }}
      tolerations: {{ toJson .Values.node.tolerations }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "hutch.component" $seat | nindent 18 }}
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, runAsUser: 65534}
      containers:
        - name: seat
          {{- include "hutch.image" (list $ "") | nindent 10 }}
          command: [sleep, infinity]
          resources:
            requests: {cpu: 1m, memory: 4Mi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}-seats
  labels: {{- include "hutch.component" $seat | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name }}-seats}
  minReplicas: {{ .Values.scaling.minNodes }}
  maxReplicas: {{ .Values.scaling.maxNodes }}
  metrics:
    - type: External
      external:
        metric: {name: hutch_nodes_wanted}
        target: {type: AverageValue, averageValue: "1"}
{{- end }}
