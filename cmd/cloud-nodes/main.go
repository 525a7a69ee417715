// Cloud-nodes grows an LSF or Kubernetes cluster into a cloud while work waits,
// and shrinks it when it is idle.
package main

import (
	"os"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/cloudcli"
)

func main() { os.Exit(cloudcli.Main()) }
