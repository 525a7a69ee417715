SEEDS ?= 10000
SEED  ?= 1

.PHONY: soak
soak: ## Run the fault simulation for SEEDS seeds, from SEED, and the day-long outages
	$(GO) test -count=1 -timeout 0 -v ./internal/simulation -check.f 'TestSeeds|TestOrdeals|TestPods|TestVerdicts|TestWorkers|TestALongTime' -seed $(SEED) -seeds $(SEEDS)

.PHONY: test-soak
test-soak: ## A short soak, on seeds that `make test` does not run
	$(MAKE) --no-print-directory soak SEED=1001 SEEDS=300

PLANT ?= .
.PHONY: test-mutants
test-mutants: ## Plant bugs in the code, and see that the seeded runs catch each (PLANT=REGEXP)
	$(GO) test -count=1 -timeout 30m -v ./internal/mutants -plant '$(PLANT)'
