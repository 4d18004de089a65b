version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=hutch
  - local: protoc-gen-connect-go
    out: .
    opt: [module=hutch, simple, package_suffix]
