# `make image` builds it.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

database:
  # A Secret whose key `url` holds a PostgreSQL URL.
  secret: ""

bucket:
  # s3://NAME[/PREFIX][?endpoint=URL&region=REGION]
  url: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Leave it empty if
  # the service account has a web identity.
  secret: ""

keys:
  # A Secret with master-key, cluster-key and api-key. If empty, the chart makes one
  # at the first install, and keeps it even after an uninstall.
  secret: ""

# Where clients reach Hutch. The default is the Ingress, or else the Service.
url: ""

# Settings of `hutch serve` for both roles, by the names of their flags.
settings: {}

serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  port: 3773
  annotations: {}

ingress:
  # With a host there is an Ingress, for that host and all directly under it.
  host: ""
  className: ""
  # A certificate for both. Leave it empty if TLS ends before the Ingress.
  tlsSecret: ""
  annotations: {}

volumes:
  # A ReadWriteMany claim that exists, or the class and size of one to make. With
  # neither, a volume stays on the node that made it, and so do its sandboxes.
  existingClaim: ""
  storageClass: ""
  size: ""

control:
  replicas: 2
  # How long a stopping pod lets open requests and streams go on.
  stopSeconds: 20
  settings: {}
  env: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

node:
  # Replaces image.tag, so that nodes can be upgraded first.
  tag: ""
  # Where a node keeps its name, its guests' disks, its cache and unshared volumes.
  # The default is /var/lib/hutch-NAMESPACE-RELEASE.
  hostPath: ""
  # How long a stopping pod may take to move its sandboxes away.
  drainSeconds: 600
  # The kubelet evicts other pods with no time to drain.
  priorityClassName: system-node-critical
  settings: {}
  env: []
  # Sandboxes count toward the pod, so a memory limit bounds them all.
  resources:
    requests: {cpu: 100m, memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

# Keeps as many machines as the external metric hutch_nodes_wanted asks for.
scaling:
  enabled: false
  minNodes: 2
  maxNodes: 10
