ARCHES       ?= amd64 arm64
NFPM_VERSION := v2.48.0
NFPM         ?= $(CURDIR)/.tools/nfpm-$(NFPM_VERSION)/nfpm

SUITES += test-package
.PHONY: package test-package

package: $(NFPM) ## Build deb, rpm and tar files into dist/
	GO=$(GO) LDFLAGS='$(LDFLAGS)' VERSION=$(VERSION) scripts/package $(NFPM) $(ARCHES)

$(NFPM):
	GOBIN=$(@D) $(GO) install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

# Another architecture compiles everything again, and cannot be run.
test-package: ARCHES = $(shell $(GO) env GOHOSTARCH)
test-package: package ## Install the packages in a sandbox and run work with each (needs root)
	scripts/need apt systemd-analyze systemd
	scripts/need apt visudo sudo
	scripts/need apt rpm rpm
	scripts/need apt man man-db
	scripts/test-package
