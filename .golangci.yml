version: "2"

run:
  build-tags: [bench, record, soak]

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Which packages each package may import. Tests may wire up any of them.
    depguard:
      rules:
        edges:
          list-mode: lax
          files:
            - "**/internal/api/**"
            - "**/internal/gateway/**"
            - "**/internal/dashboard/**"
            - "!$test"
          allow: [hutch/internal/gen, hutch/internal/sandbox, hutch/internal/clock, hutch/internal/auth, hutch/internal/secret, hutch/internal/control, hutch/internal/template, hutch/internal/tunnel, hutch/internal/lobby, hutch/internal/share]
          deny: &internal
            - pkg: hutch/internal
              desc: see the layout in docs/architecture.md
        template:
          list-mode: lax
          files:
            - "**/internal/template/**"
            - "!$test"
          allow: [hutch/internal/gen, hutch/internal/sandbox, hutch/internal/clock, hutch/internal/control, hutch/internal/store, hutch/internal/blob, hutch/internal/template/]
          deny: *internal
        backup:
          list-mode: lax
          files:
            - "**/internal/backup/**"
            - "!$test"
          allow: [hutch/internal/gen, hutch/internal/sandbox, hutch/internal/clock, hutch/internal/control, hutch/internal/store, hutch/internal/blob, hutch/internal/volume, hutch/internal/datadir, hutch/internal/auth]
          deny: *internal
        control:
          list-mode: lax
          files:
            - "**/internal/control/**"
            - "!$test"
          allow: [hutch/internal/gen, hutch/internal/sandbox, hutch/internal/clock, hutch/internal/store, hutch/internal/secret, hutch/internal/auth]
          deny: *internal
        observers:
          list-mode: lax
          files:
            - "**/internal/monitor/**"
            - "**/internal/webhook/**"
            - "!$test"
          allow: [hutch/internal/sandbox, hutch/internal/clock, hutch/internal/api, hutch/internal/control, hutch/internal/store]
          deny: *internal
        credentials:
          list-mode: lax
          files:
            - "**/internal/auth/**"
            - "**/internal/secret/**"
            - "!$test"
          allow: [hutch/internal/gen, hutch/internal/sandbox, hutch/internal/clock, hutch/internal/store]
          deny: *internal
        node:
          list-mode: lax
          files:
            - "**/internal/node/**"
            - "!$test"
          allow: [hutch/internal/gen, hutch/internal/sandbox, hutch/internal/clock, hutch/internal/engine, hutch/internal/network, hutch/internal/volume, hutch/internal/image, hutch/internal/blob]
          deny: *internal
        client:
          list-mode: lax
          files:
            - "**/internal/client/**"
            - "!$test"
          allow: [hutch/internal/gen, hutch/internal/sandbox, hutch/internal/clock, hutch/internal/tunnel, hutch/internal/client/]
          deny: *internal
        carriers:
          list-mode: lax
          files:
            - "**/internal/network/**"
            - "**/internal/lobby/**"
            - "**/internal/cluster/**"
            - "**/internal/agent/**"
            - "**/internal/interpreter/**"
            - "!$test"
          allow: [hutch/internal/gen, hutch/internal/sandbox, hutch/internal/clock, hutch/internal/agent/, hutch/internal/engine/order, hutch/internal/share, hutch/internal/tunnel]
          deny: *internal
        leaves:
          list-mode: lax
          files:
            - "**/internal/sandbox/**"
            - "**/internal/store/**"
            - "**/internal/engine/**"
            - "**/internal/volume/**"
            - "**/internal/image/**"
            - "**/internal/blob/**"
            - "**/internal/certs/**"
            - "**/internal/datadir/**"
            - "**/internal/tunnel/**"
            - "**/internal/share/**"
            - "**/internal/clock/**"
            - "!$test"
          allow: [hutch/internal/gen, hutch/internal/sandbox, hutch/internal/clock, hutch/internal/engine/]
          deny: *internal
        gvisor:
          list-mode: lax
          files: ["$all", "!**/internal/engine/**", "!**/hutch-engine/**", "!**/bench/runsc/**"]
          allow: [gvisor.dev/gvisor/pkg/erofs]
          deny:
            - pkg: gvisor.dev/gvisor
              desc: what is particular to gVisor stays behind the engine

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
