// Package nfs tests the built-in queue on real NFS. Its tests run only inside the
// guest that `make test-nfs` boots, which the file init sets up.
package nfs
