SUITES += test-systemd
.PHONY: test-systemd

test-systemd: ARCHES = $(shell $(GO) env GOHOSTARCH)
test-systemd: package ## Install the deb under a live systemd, and run work through its units (needs root)
	scripts/need apt /lib/systemd/systemd systemd
	scripts/need apt dbus-daemon dbus
	scripts/need apt '/lib/*/security/pam_systemd.so' libpam-systemd
	scripts/need apt pgrep procps
	$(GO) test -count=1 -tags systemd -exec $(CURDIR)/scripts/with-systemd ./internal/e2e/arvados -run Systemd
