# Not among SUITES: it needs a cluster. BSUB_ARGS adds a site's own options, such
# as a queue or project, and BSUB_SUDO_USER submits through sudo.
.PHONY: test-lsf
test-lsf: ## Check our assumptions on the LSF that is on the PATH, with a few tiny jobs
	$(GO) test -tags reallsf -count=1 -timeout 3h -v ./internal/lsfcontract -check.v
