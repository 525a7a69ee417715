.PHONY: demo-cloud test-cloud soak-cloud fakecloud

fakecloud:
	$(GO) build -o $(TOOLS)/fakecloud/ ./internal/cloud/gce/gcetest/fakecloud

demo-cloud: bin/lsf-dispatch bin/fakelsf bin/cloud-nodes fakecloud ## Grow and shrink a simulated cluster with a fake cloud
	@PATH="$(TOOLS)/fakecloud:$$PATH" scripts/demo-cloud bin

test-cloud: demo-cloud ## Run that demo, then cloud-nodes against moto's EC2
	scripts/need conda $(TOOLS)/cloud moto flask flask-cors
	MOTO_SERVER=$(TOOLS)/cloud/bin/moto_server $(GO) test -count=1 -tags cloud ./internal/e2e/cloud

soak-cloud: ## Run 10,000 seeds of the cloud simulation
	$(GO) test -count=1 -timeout 30m ./internal/cloud/simulation -check.f TestSeeds -seeds 10000
