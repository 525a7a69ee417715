CHROMIUM   ?= chromium
PROMETHEUS := $(CURDIR)/.tools/prometheus

SUITES += test-browser test-monitoring
.PHONY: bench-page test-browser test-monitoring

test-browser: ## Test the web page in headless Chromium
	scripts/need apt $(CHROMIUM) chromium fonts-dejavu-core
	CHROMIUM=$(CHROMIUM) $(GO) -C internal/manage/browsertest test -count=1 -timeout 20m .

bench-page: ## Time each view of the web page, with a million tasks stored
	scripts/need apt $(CHROMIUM) chromium fonts-dejavu-core
	CHROMIUM=$(CHROMIUM) $(GO) -C internal/manage/browsertest test -count=1 -timeout 30m -v . -check.b -check.btime 1ns

test-monitoring: $(if $(shell command -v promtool),,$(PROMETHEUS)/usr/bin/promtool) ## Test the metrics, alert rules and dashboard with Prometheus
	PATH="$$PATH:$(PROMETHEUS)/usr/bin" $(GO) test -count=1 -tags prometheus ./internal/e2e/monitoring

# Debian's package is only unpacked, since installing it would start a server.
$(PROMETHEUS)/usr/bin/promtool:
	rm -rf $(PROMETHEUS) && mkdir -p $(PROMETHEUS)
	cd $(PROMETHEUS) && { apt-get -qq download prometheus || { apt-get -qq update && apt-get -qq download prometheus; }; }
	dpkg-deb -x $(PROMETHEUS)/prometheus_*.deb $(PROMETHEUS)
