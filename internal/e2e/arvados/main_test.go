// Package arvados_test drives the built binary as an Arvados site runs it,
// between a fake Arvados and a fake LSF, and judges it by what they recorded.
//
// Each test has a site of its own and several run at once. Pick one with
// -run Test/NAME.
package arvados_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

// TestMain also stands in for crunch-run, and then prints its arguments.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "crunch-run" {
		fmt.Printf("%q", os.Args[1:])
		os.Exit(arvadostest.CrunchRunMain(os.Args[1:]))
	}
	binaries.Main(m, "lsf-dispatch", "fakelsf")
}

type Suite struct{ site }

func Test(t *testing.T) { testkit.SideBySide[Suite](t) }
