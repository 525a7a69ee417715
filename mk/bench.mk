.PHONY: bench bench-docs

# A copy is measured, as users run one. Of a file that the linker has only just
# written, Linux maps more at each page fault, which adds 2 or 3 MB to "resident".
INSTALLED  := $(TOOLS)/bench/lsf-dispatch
DISPATCHER ?= $(INSTALLED)

bench: bin/lsf-dispatch bin/fakelsf ## Measure speed and cost against the targets (LOADS=idle,burst DISPATCHER=COMMAND)
	install -D bin/lsf-dispatch $(INSTALLED)
	$(GO) run ./internal/bench $(if $(LOADS),-loads $(LOADS)) $(BENCHFLAGS) $(DISPATCHER)

bench-docs: BENCHFLAGS += -write docs/performance.md
bench-docs: bench ## The same, writing the table and chart of docs/performance.md
