SUITES += test-postgres

.PHONY: test-postgres
test-postgres: ## Test the cluster lock against a real PostgreSQL on loopback
	scripts/need apt '/usr/lib/postgresql/*/bin/initdb' postgresql
	$(GO) test -count=1 -tags postgres -run Postgres ./internal/arvados/... ./internal/e2e/arvados
