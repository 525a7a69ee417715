SUITES += test-tes

.PHONY: test-tes
test-tes: ## Run workflow engines through TES, with real Apptainer and S3, and no route out
	scripts/need apt /usr/share/doc/busybox-static busybox-static
	scripts/need apt /usr/bin/snakemake snakemake
	scripts/need apt /usr/bin/toil toil
	scripts/need apt ip iproute2
	scripts/need conda $(TOOLS)/tes apptainer cromwell=89 py-tes=0.4.2 sprocket=0.17.1 minio-server
	$(GO) build ./cmd/lsf-dispatch ./cmd/fakelsf # Fetches their modules while there is a route.
	TES_TOOLS=$(TOOLS)/tes $(GO) test -count=1 -tags tes -timeout 20m -exec $(CURDIR)/scripts/offline ./internal/e2e/tes
