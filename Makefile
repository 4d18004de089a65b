export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 0
# Saved state names its engine by hash, so the same source must give the same bytes.
export GOFLAGS := -buildvcs=false -trimpath
# Debian gives an ordinary user no sbin, where mke2fs and nft are.
export PATH := $(CURDIR)/.cache/tools:$(PATH):/usr/sbin:/sbin

# Sandboxes need root. Only the built programs get it, never the compiler.
# go test -exec takes quotes only around a whole word.
AS_ROOT := $(if $(filter 0,$(shell id -u)),env,sudo --preserve-env env "PATH=$(PATH)" HOME=/root)
GO_TEST := go test -count=1 -exec '$(AS_ROOT)'
go_install = GOBIN=$(CURDIR)/.cache/tools go -C tools/$(1) install tool
ENGINE_BUILD = $(if $(filter arm64,$(shell go env GOARCH)),flag=$$(tools/gvisor-arm64) && go build $$flag,go build)

BIN := bin
PREFIX := /usr/local
ARCHES := amd64 arm64
VERSION := $(shell packaging/version)

.PHONY: install dist test-vm test-cluster installed setup-vm
.PHONY: image test-kubernetes setup-kubernetes
.PHONY: build run test e2e other-build bench bench-paused runsc soak scale generate lint lint-go lint-clients images setup-server setup-clients setup-tests

# Only hutch carries the version, so that a release changes the engine only if its source did.
build:
	$(ENGINE_BUILD) -ldflags='-s -w' -o $(BIN)/ ./cmd/hutch-*
	go build -ldflags='-s -w -X main.version=$(VERSION)' -o $(BIN)/ ./cmd/hutch

install: setup-server build
	$(AS_ROOT) packaging/install $(BIN) '$(PREFIX)'

# make dist ARCHES=amd64
dist: $(ARCHES:%=dist-%)

dist-%:
	GOARCH=$* $(MAKE) build BIN=.cache/dist/$*
	packaging/pack .cache/dist/$* $* $(VERSION) dist

# make image IMAGE=registry.example.com/hutch:1 PUSH=1
IMAGE := localhost/hutch:latest
image: setup-server build .cache/image-debian.tar
	mkdir -p dist
	go run ./deploy/image --debian .cache/image-debian.tar --programs $(BIN) --tag '$(IMAGE)' --output dist/hutch-image.tar $(if $(PUSH),--push)

.cache/image-debian.tar: deploy/image/debian
	mkdir -p .cache
	$(AS_ROOT) deploy/image/debian $@

# The chart on a Kubernetes of two nodes, in namespaces of its own.
test-kubernetes: setup-kubernetes setup-clients image
	$(AS_ROOT) bin/hutch images base
	$(AS_ROOT) PATH="$(CURDIR)/.cache/kubernetes:$(PATH)" test/kubernetes/cluster dist/hutch-image.tar node --test test/kubernetes/chart.test.js

# The package under systemd and cgroup v2, in an emulated machine.
test-vm: setup-vm setup-server other-build dist-amd64
	$(AS_ROOT) test/vm/run $(VERSION)

# For TestInstalled: the last commit as a user gets it, by each way of installing.
installed:
	rm -rf .cache/installed
	clone=$$(mktemp -d) && trap 'rm -rf "$$clone"' EXIT && git clone -q 'file://$(CURDIR)' $$clone && \
		$(MAKE) -C $$clone install AS_ROOT= PREFIX='$(CURDIR)/.cache/installed/clone' && \
		COMPRESSION=1 packaging/pack $$clone/bin $$(go env GOARCH) $(VERSION) .cache/installed

run: setup-server build
	$(AS_ROOT) bin/hutch serve $(ARGS)

test: setup-tests setup-clients images other-build installed
	$(GO_TEST) -timeout=20m ./...

# make e2e RUN=SDK/js/commands
e2e: setup-clients build other-build
	$(GO_TEST) -timeout=20m -v -run='$(RUN)' ./test

# For tests of upgrades: an engine that behaves differently, and an agent whose
# every function lies at another address.
other-build: build
	$(ENGINE_BUILD) -ldflags='-s -w -randlayout=1' -o .cache/other-build/ ./test/otherbuild/hutch-engine ./cmd/hutch-agent
	ln -f bin/hutch bin/hutch-interpreter .cache/other-build

# What today's programs store, for later ones to open: make record NAME=2-what-changed
.PHONY: record
record: setup-server build
	NAME='$(NAME)' $(GO_TEST) -tags=record -run=Record ./test/stored

# make bench ROWS='create|upload'
bench: setup-tests setup-clients images runsc
	ROWS='$(ROWS)' $(GO_TEST) -timeout=1h -run='^$$' -bench=. -benchtime=1x ./bench

# Start-up and lists beside really paused sandboxes: make bench-paused PAUSED_SANDBOXES=300
bench-paused: images
	$(GO_TEST) -timeout=2h -tags=soak -run='^$$' -bench=Paused -benchtime=1x ./bench

# The benchmark's baseline.
runsc:
	go build -tags=bench -ldflags='-s -w' -o .cache/bench/ ./bench/runsc
	mkdir -p .cache/bench/gvisor-bin
	for helper in gvisor_sentry gvisor-sentry-prewarmer gvisor-proc-umounter; do \
		ln -f .cache/bench/runsc .cache/bench/gvisor-bin/$$helper || exit; \
	done

# make soak RUN=SoakLives SOAK_TIME=5m SOAK_SEED=7
soak: setup-clients images
	$(GO_TEST) -timeout=0 -tags=soak -v -run='$(or $(RUN),Soak)' ./test

# The end-to-end tests and the soak, on two control instances and three nodes.
# make test-cluster RUN=ClusterEndToEnd ONLY=TestFiles
# make test-cluster RUN=ClusterSoak SOAK_TIME=30m
test-cluster: setup-tests setup-clients images other-build
	go test -c -o .cache/end-to-end.test ./test
	$(GO_TEST) -timeout=0 -tags=soak -v -run='$(RUN)' ./test/cluster

# The control plane on simulated nodes.
scale: setup-tests
	$(GO_TEST) -timeout=1h -tags=soak -run='^$$' -bench='$(or $(RUN),.)' -benchtime=1x ./internal/control

generate:
	$(call go_install,generate)
	buf generate
	for name in $(filter-out codegen,$(basename $(notdir $(wildcard spec/openapi/*.yaml)))); do \
		mkdir -p internal/gen/$${name}api && \
		oapi-codegen -config spec/openapi/codegen.yaml -package $${name}api \
			-o internal/gen/$${name}api/api.gen.go spec/openapi/$$name.yaml || exit; \
	done

.PHONY: dashboard-libs
dashboard-libs: setup-clients
	tools/dashboard/copy-libs

# Fetches the Go vulnerability database, so it needs the internet.
.PHONY: vulncheck
vulncheck:
	$(call go_install,vulncheck)
	.cache/tools/govulncheck ./...

lint: lint-go lint-clients

lint-go:
	$(call go_install,lint)
	.cache/tools/golangci-lint run

lint-clients: setup-clients
	node_modules/.bin/eslint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	git ls-files -z '*.py' ':!test/' | xargs -0r .venv/bin/mypy

# Tests run with no network, so the built-in images are made ahead of them.
# Each takes minutes of one core.
images: setup-server build
	echo base code-interpreter-v1 | xargs -n1 -P2 $(AS_ROOT) bin/hutch images

setup-server setup-clients setup-tests setup-vm setup-kubernetes: setup-%:
	@tools/setup $*
