SUITES += test-nodes

.PHONY: test-nodes
test-nodes: ## Test commands, a standby and a partition across three nodes in network namespaces (as root)
	scripts/need apt ip iproute2
	PATH="$$PATH:/usr/sbin:/sbin" $(GO) test -count=1 -parallel 3 -tags nodes ./internal/e2e/nodes
