// Command lsf-dispatch runs containers from Arvados, or tasks from its built-in
// queue, as IBM Spectrum LSF jobs.
package main

import (
	"os"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli"
)

func main() { os.Exit(cli.Main(cli.LSF())) }
