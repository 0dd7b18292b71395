# One set of build flags everywhere, so that the server, the tests and the reference tools share
# one build cache. Only the race detector needs cgo.
export CGO_ENABLED := 0

PREFIX ?= /usr/local
PLUGINS := $(patsubst plugins/%/main.go,%,$(wildcard plugins/*/main.go))
MODULES := $(patsubst %/go.mod,%,$(wildcard */go.mod plugins/*/go.mod plugins/internal/*/go.mod examples/*/go.mod))

KUBE_VERSION := 1.37.2
KUBE_STAMP := $(foreach package,k8s.io/component-base/version k8s.io/client-go/pkg/version,\
	-X $(package).gitVersion=v$(KUBE_VERSION) -X $(package).gitMajor=1 -X $(package).gitMinor=$(word 2,$(subst ., ,$(KUBE_VERSION))))
HELM_VERSION = $(shell go list -m -f '{{.Version}}' helm.sh/helm/v3)
GOLANGCI_LINT_VERSION := v2.15.0
KINE_VERSION := v0.17.6
BUF_VERSION := v1.75.0

# A lazier collector makes the compiler and the linker faster, and so does leaving out DWARF (-w).
# Stack traces and profiles need none.
GO_BUILD := GOGC=300 go build
# `make lint` runs the whole of go vet, so the tests skip their part of it.
GO_TEST := go test -vet=off -timeout 15m

# A test is slow if its name ends in _Slow or its package is listed here. `make test-all` runs the
# slow tests and `make test` all others, so each runs in exactly one of them.
SLOW_NAMES := _Slow$$
SLOW_PACKAGES := $(addprefix ./test/,backends bench controlplane dropin faults sdk%) \
	./host/internal/cli ./plugins/storage-postgres%

# The packages that have a test file with the text $(1). test/dropin runs the example operator's suite.
packages_with = $(sort $(shell grep -rl --include='*_test.go' --exclude-dir=testdata '$(1)' \
	$(addprefix ./,$(filter-out examples/operator,$(MODULES))) | sed 's|/[^/]*$$||'))
TEST_PACKAGES = $(call packages_with,package)
QUICK_PACKAGES = $(filter-out $(SLOW_PACKAGES),$(TEST_PACKAGES))
# The harness refuses a reference tool to these tests.
QUICK_TEST := TEST_TIER=quick $(GO_TEST) -skip '$(SLOW_NAMES)'
# The test cache can't see the executables that end-to-end tests start. Much of their time is waiting.
END_TO_END := -count=1 -parallel 3

# The concurrent packages.
RACE_PACKAGES := ./sdk/... $(foreach plugin,$(PLUGINS),./plugins/$(plugin)/...) \
	$(addprefix ./host/internal/,access/auth/... api/chain api/encode api/flowstage api/verbs objects/cachefallback \
		objects/keyring objects/sealing objects/space objects/store objects/storecheck objects/watch access/pki access/audit \
		pluginhost/... resources/crd/... resources/delegated server/...)

.PHONY: build run install tools test test-unit test-e2e test-all test-race fuzz record test-reference
.PHONY: bench bench-kine bench-scale soak lint vet check-modules proto

build:
	$(GO_BUILD) -ldflags -w -o bin/bulkhead ./host/cmd/bulkhead
	$(foreach plugin,$(PLUGINS),$(GO_BUILD) -ldflags -w -o bin/bulkhead-$(plugin) ./plugins/$(plugin) &&) true

run: build
	bin/bulkhead serve --config config.yaml $(ARGS)

install: build
	install -d "$(PREFIX)/bin"
	install -m 0755 bin/bulkhead $(addprefix bin/bulkhead-,$(PLUGINS)) "$(PREFIX)/bin"

# A tarball in DIST of the host and PLUGINS, with a config that matches them.
DIST ?= dist
.PHONY: dist dist-check
dist: dist-check build
	packaging/dist.sh "$(DIST)" $(PLUGINS)

dist-check:
	@packaging/config.sh $(PLUGINS) >/dev/null

# The real programs that the tests compare with and drive.
tools:
	$(GO_BUILD) -ldflags '-s -w $(KUBE_STAMP)' -o bin/tools/ $(addprefix k8s.io/kubernetes/cmd/,kube-apiserver kube-controller-manager kube-scheduler kubectl)
	$(GO_BUILD) -ldflags '-s -w -X helm.sh/helm/v3/internal/version.version=$(HELM_VERSION)' -o bin/tools/ helm.sh/helm/v3/cmd/helm
	$(GO_BUILD) -ldflags '-s -w' -o bin/tools/etcd go.etcd.io/etcd/server/v3

test: test-unit test-e2e

test-unit:
	$(QUICK_TEST) $(filter-out ./test/%,$(QUICK_PACKAGES))

test-e2e: build
	$(QUICK_TEST) $(END_TO_END) $(filter ./test/%,$(QUICK_PACKAGES))

# What `make test` leaves out. The last line is there because go test does not show its skips.
test-all: build tools
	$(GO_TEST) $(END_TO_END) -run '$(SLOW_NAMES)' $(filter $(call packages_with,_Slow),$(QUICK_PACKAGES))
	$(GO_TEST) -count=1 $(filter $(SLOW_PACKAGES),$(TEST_PACKAGES))
	@ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || command -v initdb >/dev/null || \
		echo "SKIPPED every PostgreSQL test: install Debian's postgresql package, or put initdb, postgres and psql on PATH"

# The concurrent packages' tests but for those named slow, and then the quick end-to-end tests on a host built with the detector.
test-race: build
	CGO_ENABLED=1 $(GO_BUILD) -race -ldflags -w -o bin/race-bulkhead ./host/cmd/bulkhead
	CGO_ENABLED=1 $(GO_TEST) -race -skip '$(SLOW_NAMES)' $(RACE_PACKAGES)
	TEST_HOST=race-bulkhead $(QUICK_TEST) -timeout 30m -count=1 -p 1 ./test/e2e ./test/transcripts

# Every fuzz target in turn, or those whose names match FUZZ. `make test` runs only their seeds.
# A failing input is written to the package's testdata/fuzz, where it becomes one.
FUZZTIME ?= 30s
FUZZ ?= .
fuzz:
	@set -e; for target in $$(grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' $(MODULES) | sed 's|/[^/]*:func |:|' | sort -u | grep -E ':.*($(FUZZ))'); do \
		echo "$$target"; \
		$(GO_TEST) -timeout 0 -run '^$$' -fuzz "^$${target#*:}\$$" -fuzztime $(FUZZTIME) $(ARGS) "./$${target%:*}"; \
	done

# Every fault on every set-up. SETUP and FAULT are patterns that choose among them, and SEED repeats a run's steps.
.PHONY: test-faults
test-faults: build tools
	$(GO_TEST) -count=1 -timeout 60m -v -parallel 1 ./test/faults -run 'TestFaults/$(SETUP)/$(FAULT)' -all -seed $(or $(SEED),0)

# Rewrite the transcripts' answers from kube-apiserver, or check that they still match it.
record: tools
	$(GO_TEST) -count=1 ./test/transcripts ./test/controlplane -record

test-reference: tools
	$(GO_TEST) -count=1 ./test/transcripts ./test/controlplane -reference

# The tables go to standard output. ARGS=-help lists the flags.
bench: build tools
	go run ./test/bench $(ARGS)

# kine needs newer libraries than the workspace has, so it is built apart, and only for this.
bench-kine: build tools
	GOBIN="$(CURDIR)/bin/tools" go install -ldflags '-s -w' github.com/k3s-io/kine@$(KINE_VERSION)
	go run ./test/bench -kine $(ARGS)

# Bulkhead alone. Each fails if a bound is broken.
bench-scale: build
	go run ./test/bench -growth $(ARGS)

soak: build
	go run ./test/bench -soak $(ARGS)

lint:
	GOBIN="$(CURDIR)/bin/tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	bin/tools/golangci-lint run $(foreach module,$(MODULES),./$(module)/...)

# `make lint` covers this too.
vet: check-modules
	go vet $(foreach module,$(MODULES),./$(module)/...)

# Every module compiles, and its go.mod and go.sum are tidy.
check-modules:
	set -e; for module in $(MODULES); do (cd $$module && go build -o /dev/null ./... && go mod tidy -diff); done

proto:
	cd sdk/proto && go run github.com/bufbuild/buf/cmd/buf@$(BUF_VERSION) generate
