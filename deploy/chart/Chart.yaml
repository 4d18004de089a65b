apiVersion: v2
name: hutch
description: Sandboxes for AI agents on your own Kubernetes, through E2B's SDKs.
version: 0.1.0
kubeVersion: ">=1.25.0-0"
