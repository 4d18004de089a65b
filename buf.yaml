version: v2
modules:
  - path: spec
