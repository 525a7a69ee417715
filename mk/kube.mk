KUBE_VERSION := 1.34.3
KUBE_CLUSTER := $(CURDIR)/scripts/kube-cluster
KUBE_TEST     = $(GO) test -tags kube -count=1 -timeout 15m

IMAGE      ?= localhost/kube-dispatch:latest
IMAGE_ARCH ?= $(shell $(GO) env GOHOSTARCH)
IMAGE_FILE  = $(CURDIR)/dist/kube-dispatch-image-$(IMAGE_ARCH).tar

SUITES += test-kube
.PHONY: image test-kube bench-kube kube-tools

image: ## Build an OCI image of kube-dispatch into dist/, with no container engine
	GOOS=linux GOARCH=$(IMAGE_ARCH) $(GOBUILD) -o dist/kube-dispatch-$(IMAGE_ARCH) ./cmd/kube-dispatch
	scripts/image dist/kube-dispatch-$(IMAGE_ARCH) $(IMAGE_ARCH) $(IMAGE) $(IMAGE_FILE)
	rm dist/kube-dispatch-$(IMAGE_ARCH)

# Each package gets a cluster of its own.
test-kube: kube-tools image ## Test kube-dispatch on a real one-node Kubernetes cluster (needs root)
	SERVICE_IMAGE_FILE=$(IMAGE_FILE) $(KUBE_TEST) -exec '$(KUBE_CLUSTER)' ./internal/kube ./internal/cli/kubecli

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
