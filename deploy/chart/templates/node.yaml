{{- $node := list $ "node" }}
{{- $claim := include "hutch.claim" $ }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-node
  labels: {{- include "hutch.component" $node | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "hutch.component" $node | nindent 6 }}
  # Control gets time to see that a node is back before the next one leaves.
  minReadySeconds: 10
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    {{- include "hutch.pod" $node | nindent 4 }}
      priorityClassName: {{ quote .Values.node.priorityClassName }}
      terminationGracePeriodSeconds: {{ add .Values.node.drainSeconds 60 }}
      containers:
        - {{- $settings := dict "join" (print .Release.Name "-join:3774") "image-cache" "/var/lib/hutch/images" }}
          {{- if $claim }}{{ $_ := set $settings "volume-dir" "/var/lib/hutch-volumes" }}{{ end }}
          {{- include "hutch.container" (list $ "node" $settings) | nindent 10 }}
            - name: HUTCH_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: cluster, containerPort: 3774}
            - {name: metrics, containerPort: 9773}
          # For sandboxes' namespaces, cgroups and loop devices.
          securityContext: {privileged: true}
          volumeMounts:
            - {name: data, mountPath: /var/lib/hutch}
            {{- if $claim }}
            - {name: volumes, mountPath: /var/lib/hutch-volumes}
            {{- end }}
      volumes:
        - name: data
          hostPath:
            path: {{ .Values.node.hostPath | default (printf "/var/lib/hutch-%s-%s" .Release.Namespace .Release.Name) | quote }}
            type: DirectoryOrCreate
        {{- if $claim }}
        - name: volumes
          persistentVolumeClaim: {claimName: {{ quote $claim }}}
        {{- end }}
