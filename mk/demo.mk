.PHONY: demo demo-ui test-crash
SUITES += test-crash

demo: bin/lsf-dispatch bin/fakelsf ## Run a small mixed batch on a simulated cluster
	@scripts/demo bin

demo-ui: bin/lsf-dispatch bin/fakelsf ## The same, kept running to show the web page
	@scripts/demo bin --ui

test-crash: ## Run 1,000 tasks, and 20,000 packed ones, exactly once through kill -9s
	$(GO) test -count=1 -v ./internal/e2e/standalone -check.f 'TestExactlyOnce' -check.v -crash-tasks 1000 -packed-crash-tasks 20000
