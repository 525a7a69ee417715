.PHONY: bench bench-docs

DISPATCHER ?= bin/lsf-dispatch

bench: bin/lsf-dispatch bin/fakelsf ## Measure speed and cost against the targets (LOADS=idle,burst DISPATCHER=COMMAND)
	$(GO) run ./internal/bench $(if $(LOADS),-loads $(LOADS)) $(BENCHFLAGS) $(DISPATCHER)

bench-docs: BENCHFLAGS += -write docs/performance.md
bench-docs: bench ## The same, writing the table and chart of docs/performance.md
