# `make help` lists the targets. Each file in mk/ adds its own, and appends to
# SUITES those that CI must run besides `make test`.

GO      ?= go
PREFIX  ?= /usr/local
TOOLS   := $(CURDIR)/.tools
SUITES  :=

# Without a tag, the binary reports the version in internal/version/VERSION.
VERSION ?= $(patsubst v%,%,$(shell test -e .git && git describe --tags --match 'v*' --dirty 2>/dev/null))
COMMIT  ?= $(shell test -e .git && git rev-parse HEAD 2>/dev/null)
STAMP   := github.com/lsf-dispatch/lsf-dispatch/internal/version
LDFLAGS  = -s -w -X $(STAMP).release=$(VERSION) -X $(STAMP).commit=$(COMMIT)
GOBUILD  = $(GO) build -ldflags '$(LDFLAGS)'

PROGRAMS := $(notdir $(wildcard cmd/*))
BINARIES := $(addprefix bin/,$(PROGRAMS))

LINT_VERSION  := v2.15.0
GOLANGCI_LINT ?= $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint

# Binaries are static, and nothing but the race detector needs a C compiler.
export CGO_ENABLED := 0

.DEFAULT_GOAL := build
.PHONY: build test inner-tests outer-tests race lint suites install clean help $(BINARIES)

-include $(sort $(wildcard mk/*.mk))

build: ## Build static binaries into bin/
	$(GOBUILD) -o bin/ ./cmd/...

$(BINARIES): bin/%:
	$(GOBUILD) -o $@ ./cmd/$*

# `make lint` runs all of go vet.
TEST          = $(GO) test -count=1 -vet=off -timeout 30m
WITH_PROGRAMS = GO=$(GO) scripts/with-programs

# Go links each test program anew, which is a seventh of the work, unless -o keeps it.
# Two packages of one name cannot be kept in one directory, so the tests run in two
# groups, side by side. In each the longest start first, lest they end up running alone.
KEPT_TEST   = $(TEST) -ldflags '-s -w' -o $(TOOLS)/tests/$@/
OUTER_TESTS = ./internal/e2e/standalone ./internal/e2e/... ./internal/cloud/simulation ./cmd/...
LONGEST     = ./internal/simulation ./internal/standalone ./internal/bench ./internal/node/runner ./internal/cli ./lsf
INNER_TESTS = $(LONGEST) $(filter-out $(shell $(GO) list $(OUTER_TESTS)),$(shell $(GO) list ./...))

test: ## Run the tests that need only Go
	$(WITH_PROGRAMS) $(MAKE) --no-print-directory --keep-going --jobs 2 inner-tests outer-tests

# Many tests mostly wait, so about twice as many packages run at once as there are cores.
# The outer tests leave GOGC alone, since a service that finds it set keeps no pace of its own.
inner-tests:
	@GOGC=400 $(KEPT_TEST) -p $$(($$(nproc) + 1)) $(INNER_TESTS)

outer-tests:
	@$(KEPT_TEST) -p $$((($$(nproc) + 1) / 2)) $(OUTER_TESTS)

# The end-to-end tests run built programs, which have no race detector. compat only
# reads the code, and would compile all of it a third time.
RACE_PACKAGES = $(shell $(GO) list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -v -e /internal/e2e/ -e /internal/compat)

race: ## Run them under the race detector (needs a C compiler); SHORT=-short omits the largest simulations
	CGO_ENABLED=1 $(WITH_PROGRAMS) $(TEST) -race $(SHORT) $(RACE_PACKAGES)

lint: $(GOLANGCI_LINT) ## Run gofmt, go vet and golangci-lint on all code
	GO=$(GO) scripts/lint $(GOLANGCI_LINT)

$(GOLANGCI_LINT):
	GOBIN=$(@D) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

suites: ## Run the suites that need real servers, two at a time, installing what they lack
	$(MAKE) --no-print-directory --keep-going --jobs 2 --output-sync=target $(SUITES)

install: build ## Install the binaries under PREFIX (default /usr/local)
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 $(BINARIES) "$(DESTDIR)$(PREFIX)/bin"

clean: ## Remove what was built
	rm -rf bin dist $(TOOLS)/tests

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z][a-z0-9-]*:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
