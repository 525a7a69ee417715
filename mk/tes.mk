SUITES += test-tes

.PHONY: test-tes
test-tes: ## Run Cromwell, py-tes and Snakemake through TES, with real Apptainer
	scripts/need apt /usr/share/doc/busybox-static busybox-static
	scripts/need apt /usr/bin/snakemake snakemake
	scripts/need conda $(TOOLS)/tes apptainer cromwell=89 py-tes=0.4.2
	TES_TOOLS=$(TOOLS)/tes $(GO) test -count=1 -tags tes -timeout 15m ./internal/e2e/tes
