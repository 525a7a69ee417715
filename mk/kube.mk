KUBE_VERSION := 1.34.3
KUBE_CLUSTER := $(CURDIR)/scripts/kube-cluster
KUBE_TEST     = $(GO) test -tags kube -count=1 -timeout 15m

SUITES += test-kube
.PHONY: test-kube bench-kube kube-tools

# Each package gets a cluster of its own.
test-kube: kube-tools ## Test kube-dispatch on a real one-node Kubernetes cluster (needs root)
	$(KUBE_TEST) -exec '$(KUBE_CLUSTER)' ./internal/kube ./internal/cli/kubecli

bench-kube: kube-tools ## Count idle requests with up to 2,000 Jobs on a real API server (needs root)
	$(KUBE_TEST) -exec '$(KUBE_CLUSTER) --no-node' -run '^$$' -bench . -benchtime 1x ./internal/cli/kubecli

# The cluster has no route out, so the modules are fetched first.
kube-tools:
	scripts/need conda $(TOOLS)/kube $(foreach part,server node client,kubernetes-$(part)=$(KUBE_VERSION)) etcd
	scripts/need apt containerd containerd
	scripts/need apt runc runc
	scripts/need apt /usr/lib/cni/bridge containernetworking-plugins
	scripts/need apt /var/lib/dpkg/info/busybox-static.list busybox-static
	scripts/need apt ip iproute2
	scripts/need apt openssl openssl
	$(GO) mod download
