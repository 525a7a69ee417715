// Command kube-dispatch runs the built-in queue's tasks as Kubernetes Jobs.
package main

import (
	"os"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/kubecli"
)

func main() { os.Exit(cli.Main(kubecli.Program())) }
