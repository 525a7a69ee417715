# The Go module that holds Google's published description of GCE's API.
GOOGLE_API    := google.golang.org/api@v0.317.0
GCE_DISCOVERY := $(TOOLS)/compute-api-$(lastword $(subst @, ,$(GOOGLE_API))).json
CLOUD_SEEDS   ?= 10000

SUITES += test-cloud
.PHONY: demo-cloud test-cloud soak-cloud fakecloud

fakecloud:
	$(GO) build -o $(TOOLS)/fakecloud/ ./internal/cloud/gce/gcetest/fakecloud

demo-cloud: bin/lsf-dispatch bin/fakelsf bin/cloud-nodes fakecloud ## Grow and shrink a simulated cluster with a fake cloud
	@PATH="$(TOOLS)/fakecloud:$$PATH" scripts/demo-cloud bin

test-cloud: demo-cloud $(GCE_DISCOVERY) ## Test cloud-nodes with that demo, moto's EC2, GCE's schemas and a real Kubernetes API server
	scripts/need conda $(TOOLS)/cloud moto flask flask-cors
	scripts/need conda $(TOOLS)/kube $(foreach part,server node client,kubernetes-$(part)=$(KUBE_VERSION)) etcd
	command -v promtool >/dev/null || $(MAKE) --no-print-directory $(PROMETHEUS)/usr/bin/promtool
	PATH="$$PATH:$(PROMETHEUS)/usr/bin" TOOLS=$(TOOLS) GCE_DISCOVERY=$(GCE_DISCOVERY) TEST_PROGRAMS=$(CURDIR)/bin \
		$(GO) test -count=1 -tags cloud ./internal/cloud/gce ./internal/e2e/cloud

# Fetched from outside the checkout, so that go.sum stays as it is.
$(GCE_DISCOVERY):
	cd / && $(GO) mod download $(GOOGLE_API)
	install -D -m 644 "$$($(GO) env GOMODCACHE)/$(GOOGLE_API)/compute/v1/compute-api.json" $@

soak-cloud: ## Run the cloud simulation for CLOUD_SEEDS seeds
	$(GO) test -count=1 -timeout 0 ./internal/cloud/simulation -check.f TestSeeds -seeds $(CLOUD_SEEDS)
