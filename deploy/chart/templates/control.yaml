{{- $control := list $ "control" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-control
  labels: {{- include "hutch.component" $control | nindent 4 }}
spec:
  replicas: {{ .Values.control.replicas }}
  selector:
    matchLabels: {{- include "hutch.component" $control | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    {{- include "hutch.pod" $control | nindent 4 }}
      # At an uninstall it stays to save the nodes' sandboxes.
      terminationGracePeriodSeconds: {{ add .Values.control.stopSeconds .Values.node.drainSeconds 60 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "hutch.component" $control | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - {{- $settings := dict "listen" ":3773" "plain-http" true "url" (include "hutch.url" $) "audit-log" "-" "stop-grace" (print .Values.control.stopSeconds "s") }}
          {{- include "hutch.container" (list $ "control" $settings) | nindent 10 }}
            - name: HUTCH_MASTER_KEY
              valueFrom: {secretKeyRef: {name: {{ include "hutch.keys" $ }}, key: master-key}}
            - name: HUTCH_API_KEY
              valueFrom: {secretKeyRef: {name: {{ include "hutch.keys" $ }}, key: api-key}}
            - name: HUTCH_DATABASE_URL
              valueFrom: {secretKeyRef: {name: {{ required "set database.secret" .Values.database.secret | quote }}, key: url}}
          ports:
            - {name: http, containerPort: 3773}
            - {name: cluster, containerPort: 3774}
            - {name: metrics, containerPort: 9773}
          lifecycle:
            # Requests still come until every proxy has heard that the pod is going.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/hutch}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-control
  labels: {{- include "hutch.component" $control | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "hutch.component" $control | nindent 6 }}
