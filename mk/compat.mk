.PHONY: baseline
baseline: ## Add new names, flags, keys, routes and metrics to the compatibility baseline
	mkdir -p internal/compat/baseline
	$(GO) test -count=1 ./internal/compat -check.f TestBaseline -update
