//go:build !reallsf

package lsfcontract

import (
	"os"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

func TestMain(m *testing.M) { binaries.Main(m, "fakelsf") }

var (
	_ = check.Suite(onFake(fakelsf.IBM))
	_ = check.Suite(onFake(fakelsf.Volclava))
)

func onFake(dialect fakelsf.Dialect) *Suite {
	return &Suite{
		lacksNothing: dialect == fakelsf.IBM,
		slowestPoll:  100 * time.Millisecond,
		open: func(c *check.C) (lsf.Options, func()) {
			cluster := fakelsf.New(fakelsf.Options{Dialect: dialect, Body: fakelsf.Exec, KillInterval: 100 * time.Millisecond})
			server, err := fakelsf.Serve(cluster, binaries.Path("fakelsf"))
			c.Assert(err, check.IsNil)
			return lsf.Options{SudoUser: "crunch", Env: []string{"PATH=" + server.Bin() + ":" + os.Getenv("PATH")}}, func() {
				c.Check(server.Close(), check.IsNil)
				cluster.Close()
			}
		},
	}
}
