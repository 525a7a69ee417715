package testkit

import (
	"flag"
	"strings"
	"sync"
	"testing"

	"gopkg.in/check.v1"
)

// casesAtOnce is more than a small machine has cores, since cases mostly wait.
const casesAtOnce = 6

// SideBySide runs several cases of a suite at once, each on a value of its own. It is
// for cases that wait for real programs, and change nothing in this process, such as
// its environment. Pick some with -check.f, or with -run Test/NAME.
func SideBySide[Suite any](t *testing.T) {
	var cases sync.WaitGroup
	slots := make(chan struct{}, casesAtOnce)
	for _, name := range check.List(new(Suite), &check.RunConf{Filter: flag.Lookup("check.f").Value.String()}) {
		slots <- struct{}{}
		cases.Go(func() {
			defer func() { <-slots }()
			_, short, _ := strings.Cut(name, ".Test")
			t.Run(short, func(t *testing.T) {
				result := check.Run(new(Suite), &check.RunConf{Filter: "^" + name + "$", Output: t.Output()})
				if !result.Passed() || result.Succeeded+result.Skipped != 1 {
					t.Error(result)
				}
			})
		})
	}
	cases.Wait()
}
