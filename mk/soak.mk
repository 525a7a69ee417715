SEEDS ?= 10000
SEED  ?= 1

.PHONY: soak
soak: ## Run the fault simulation for SEEDS seeds, from SEED
	$(GO) test -count=1 -timeout 0 -v ./internal/simulation -check.f TestSeeds -seed $(SEED) -seeds $(SEEDS)
