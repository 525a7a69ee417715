CHROMIUM ?= chromium

SUITES += test-browser
.PHONY: test-browser

test-browser: ## Test the web page in headless Chromium
	scripts/need apt $(CHROMIUM) chromium fonts-dejavu-core
	CHROMIUM=$(CHROMIUM) $(GO) -C internal/manage/browsertest test -count=1 .
