# One set of build flags everywhere, so that the server, the tests and the reference tools share
# one build cache. Only the race detector needs cgo.
export CGO_ENABLED := 0

PREFIX ?= /usr/local
PLUGINS := $(notdir $(wildcard plugins/*))
MODULES := sdk host $(wildcard plugins/*) test

KUBE_VERSION := 1.37.2
KUBE_STAMP := $(foreach package,k8s.io/component-base/version k8s.io/client-go/pkg/version,\
	-X $(package).gitVersion=v$(KUBE_VERSION) -X $(package).gitMajor=1 -X $(package).gitMinor=$(word 2,$(subst ., ,$(KUBE_VERSION))))
GOLANGCI_LINT := bin/tools/golangci-lint
GOLANGCI_LINT_VERSION := v2.15.0

.PHONY: build run install tools

build:
	go build -o bin/bulkhead ./host/cmd/bulkhead
	$(foreach plugin,$(PLUGINS),go build -o bin/bulkhead-$(plugin) ./plugins/$(plugin) &&) true

run: build
	bin/bulkhead serve --config config.yaml $(ARGS)

install: build
	install -d "$(PREFIX)/bin"
	install -m 0755 bin/bulkhead $(addprefix bin/bulkhead-,$(PLUGINS)) "$(PREFIX)/bin"

# The real programs that the tests compare with and drive.
tools:
	go build -ldflags '-s -w $(KUBE_STAMP)' -o bin/tools/ k8s.io/kubernetes/cmd/kube-apiserver k8s.io/kubernetes/cmd/kubectl
	go build -ldflags '-s -w' -o bin/tools/etcd go.etcd.io/etcd/server/v3
