// Command crunch-run stands in for Arvados's program of that name, against the
// fake in package arvadostest. It runs no workload.
package main

import (
	"os"

	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

func main() { os.Exit(arvadostest.CrunchRunMain(os.Args[1:])) }
