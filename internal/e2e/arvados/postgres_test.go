//go:build postgres

package arvados_test

import (
	"context"
	"net"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/postgrestest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// PostgresSuite gives each site a real database, which holds the cluster lock.
type PostgresSuite struct {
	site
	db *postgrestest.Server
}

func TestPostgres(t *testing.T) { testkit.SideBySide[PostgresSuite](t) }

func (s *PostgresSuite) SetUpTest(c *check.C) {
	s.site.SetUpTest(c)
	var err error
	s.db, err = postgrestest.New()
	c.Assert(err, check.IsNil)
	s.cleanups = append(s.cleanups, func() { _ = s.db.Close() })
	s.config.Database = s.db.Connection()
}

func (s *PostgresSuite) TestSecondDispatcherIsStartedThenTheFirstIsKilled(c *check.C) {
	s.checkTakeOver(c)
	c.Check(s.files("*.lock"), check.HasLen, 0)
}

func (s *PostgresSuite) TestItStandsByWhileStockHoldsTheLock(c *check.C) {
	stock, err := s.db.Connect(context.Background())
	c.Assert(err, check.IsNil)
	_, err = stock.Exec(context.Background(), "SELECT pg_advisory_lock(10005)").ReadAll()
	c.Assert(err, check.IsNil)
	uuid := s.arvados.Add(quick)
	s.start(c).AwaitLog(c, "standing by")
	testkit.Has(c, s.run(c, 0, "status"), "^On standby")
	testkit.Has(c, s.run(c, 1, "cancel", uuid), "standby")
	c.Check(s.arvados.Stats().Requests, check.Equals, 0)
	c.Check(s.lsf.History(), check.HasLen, 0)

	c.Assert(stock.Close(context.Background()), check.IsNil)
	s.await(c, complete, uuid)
	s.checkUndisturbed(c, completed, uuid)
}

func (s *PostgresSuite) TestLosingTheConnectionStopsAllAction(c *check.C) {
	p := s.start(c)
	long := s.addRunning(c, 3)
	c.Assert(s.db.Stop(), check.IsNil)
	awaitReply(c, p, "/manage/v1/status", `"standby":true`)
	awaitReply(c, p, "/_health/ping", "cluster lock cannot be reached")
	s.awaitReconnections(c, 1) // What was under way has reached the fakes by now.

	polls, requests := s.pollCount(), s.arvados.Stats().Requests
	s.arvados.Hold(long[0])
	s.crash(c, long[1])
	added := s.arvados.Add(quick)
	s.awaitReconnections(c, 3)
	c.Check(s.pollCount(), check.Equals, polls)
	c.Check(s.arvados.Stats().Requests, check.Equals, requests)
	s.checkUndisturbed(c, started, long...)
	s.checkStory(c, "", added)

	c.Assert(s.db.Start(), check.IsNil)
	s.await(c, complete, added)
	s.await(c, cancelled, long[:2]...)
	s.checkKilled(c, stopped, long[0])
	s.checkUndisturbed(c, died, long[1])
	s.checkUndisturbed(c, started, long[2])
	awaitReply(c, p, "/_health/ping", `"OK"`)
}

// awaitReconnections stands in for the stopped database and hangs up n times.
// With no polls to count, that shows that time has passed for the dispatcher.
func (s *PostgresSuite) awaitReconnections(c *check.C, n int) {
	l, err := net.Listen("tcp", s.db.Address)
	c.Assert(err, check.IsNil)
	defer func() { _ = l.Close() }()
	c.Assert(l.(*net.TCPListener).SetDeadline(time.Now().Add(testkit.Patience)), check.IsNil)
	for range n {
		conn, err := l.Accept()
		c.Assert(err, check.IsNil)
		c.Check(conn.Close(), check.IsNil)
	}
}
