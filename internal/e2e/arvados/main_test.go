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
	"strings"
	"sync"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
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

func Test(t *testing.T) { runEach[Suite](t) }

// runEach runs every test of a suite on a value of its own. They mostly wait
// for polls, so more run at once than there are cores.
func runEach[S any](t *testing.T) {
	var tests sync.WaitGroup
	slots := make(chan struct{}, 6)
	for _, name := range check.List(new(S), &check.RunConf{}) {
		slots <- struct{}{}
		tests.Go(func() {
			defer func() { <-slots }()
			_, short, _ := strings.Cut(name, ".Test")
			t.Run(short, func(t *testing.T) {
				result := check.Run(new(S), &check.RunConf{Filter: "^" + name + "$", Output: t.Output()})
				if !result.Passed() || result.Succeeded != 1 {
					t.Error(result)
				}
			})
		})
	}
	tests.Wait()
}
