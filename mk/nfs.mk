SUITES += test-nfs

.PHONY: test-nfs
test-nfs: bin/lsf-dispatch bin/fakelsf ## Run the built-in queue on real NFS, in a virtual machine with no network
	scripts/need apt qemu-system-x86_64 qemu-system-x86
	$(GO) test -c -tags nfs -ldflags '-s -w' -o $(TOOLS)/nfs/nfs.test ./internal/e2e/nfs
	scripts/test-nfs $(TOOLS)/nfs $(TOOLS)/nfs/nfs.test bin/lsf-dispatch bin/fakelsf
