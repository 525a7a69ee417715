//go:build postgres

package arvados

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/postgrestest"
)

func TestPostgres(t *testing.T) {
	if result := check.Run(&PostgresSuite{}, &check.RunConf{Verbose: testing.Verbose()}); !result.Passed() {
		t.Fatal(result)
	}
}

type PostgresSuite struct {
	db *postgrestest.Server
}

func (s *PostgresSuite) SetUpSuite(c *check.C) {
	var err error
	s.db, err = postgrestest.New()
	c.Assert(err, check.IsNil)
}

func (s *PostgresSuite) TearDownSuite(c *check.C) {
	if s.db != nil {
		c.Check(s.db.Close(), check.IsNil)
	}
}

func (s *PostgresSuite) newLock(c *check.C, overrides map[string]config.Secret) *ClusterLock {
	connection := map[string]config.Secret{"keepalives": "1"}
	for keyword, value := range s.db.Connection() {
		connection[keyword] = config.Secret(value)
	}
	for keyword, value := range overrides {
		connection[keyword] = value
	}
	l, err := NewClusterLock(LockOptions{Connection: connection})
	c.Assert(err, check.IsNil)
	l.period = 20 * time.Millisecond
	return l
}

func (s *PostgresSuite) session(c *check.C, sql string) *pgconn.PgConn {
	conn, err := s.db.Connect(context.Background())
	c.Assert(err, check.IsNil)
	c.Assert(conn.Exec(context.Background(), sql).Close(), check.IsNil)
	return conn
}

// holder is a dispatcher that does nothing but hold the lock.
type holder struct {
	acting atomic.Bool
	terms  atomic.Int32
	stop   func()
}

func hold(c *check.C, l *ClusterLock) *holder {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error)
	h := &holder{stop: func() { cancel(); c.Check(<-result, check.IsNil) }}
	go func() {
		result <- l.Hold(ctx, func(ctx context.Context) error {
			h.acting.Store(true)
			h.terms.Add(1)
			<-ctx.Done()
			h.acting.Store(false)
			return nil
		})
	}()
	return h
}

func await(c *check.C, what string, holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		c.Assert(time.Now().Before(deadline), check.Equals, true, check.Commentf("waiting for %s", what))
	}
}

// awaitStandby waits until a Hold has asked for the lock and been refused.
func (s *PostgresSuite) awaitStandby(c *check.C, l *ClusterLock) {
	conn := s.session(c, "SELECT 1")
	defer l.close(conn)
	await(c, "a standby", func() bool {
		found, err := l.ask(context.Background(), conn, `SELECT count(*) > 0 FROM pg_stat_activity
			WHERE application_name = 'lsf-dispatch' AND state = 'idle' AND query LIKE '%pg_try_advisory_lock%'
			AND pid NOT IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')`)
		return err == nil && found
	})
}

func (s *PostgresSuite) TestWaitsForArvadossOwnDispatcher(c *check.C) {
	l := s.newLock(c, nil)
	await(c, "a free lock", func() bool { free, _ := l.Try(context.Background()); return free })
	stock := s.session(c, "SELECT pg_advisory_lock(10005)")
	h := hold(c, l)
	defer h.stop()
	s.awaitStandby(c, l)
	free, err := l.Try(context.Background())
	c.Check([]any{free, err, l.Err(), h.acting.Load()}, check.DeepEquals, []any{false, nil, nil, false})
	l.close(stock)
	await(c, "the takeover", h.acting.Load)
}

func (s *PostgresSuite) TestKeepsTheLockUntilTheWorkHasStopped(c *check.C) {
	l, failure := s.newLock(c, nil), errors.New("the work failed")
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var standby *holder
	err := l.Hold(ctx, func(context.Context) error {
		cancel()
		standby = hold(c, s.newLock(c, nil))
		s.awaitStandby(c, l)
		time.Sleep(5 * l.period)
		c.Check(standby.acting.Load(), check.Equals, false)
		return failure
	})
	defer standby.stop()
	c.Check(err, check.Equals, failure)
	await(c, "the takeover", standby.acting.Load)
}

func (s *PostgresSuite) TestStopsWhileTheDatabaseIsDown(c *check.C) {
	l := s.newLock(c, nil)
	h := hold(c, l)
	defer h.stop()
	await(c, "the lock", h.acting.Load)
	c.Assert(s.db.Stop(), check.IsNil)
	await(c, "the loss", func() bool { return !h.acting.Load() && l.Err() != nil })
	c.Assert(s.db.Start(), check.IsNil)
	await(c, "the lock again", h.acting.Load)
	c.Check([]any{h.terms.Load(), l.Err()}, check.DeepEquals, []any{int32(2), nil})
}

func (s *PostgresSuite) TestSeesAClosedSessionBeforeTheNextCheck(c *check.C) {
	l := s.newLock(c, nil)
	l.period = time.Hour
	h := hold(c, l)
	defer h.stop()
	await(c, "the lock", h.acting.Load)
	l.close(s.session(c, "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"))
	await(c, "the loss", func() bool { return !h.acting.Load() })
}

// lossy loses all that is written while cut is set, as a dead network does.
type lossy struct {
	net.Conn
	cut *atomic.Bool
}

func (l lossy) Write(p []byte) (int, error) {
	if l.cut.Load() {
		return io.Discard.Write(p)
	}
	return l.Conn.Write(p)
}

func (s *PostgresSuite) TestStopsWhenTheNetworkFallsSilent(c *check.C) {
	var cut atomic.Bool
	l := s.newLock(c, nil)
	l.patience = 2 * time.Second
	dial := l.config.DialFunc
	l.config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return lossy{conn, &cut}, nil
	}
	h := hold(c, l)
	defer h.stop()
	await(c, "the lock", h.acting.Load)
	cut.Store(true)
	await(c, "the loss", func() bool { return !h.acting.Load() })
	cut.Store(false)
	await(c, "the lock again", h.acting.Load)
}

func (s *PostgresSuite) TestAWrongPasswordIsNamedAndNotShown(c *check.C) {
	_, err := s.newLock(c, map[string]config.Secret{"password": "hunter2"}).Try(context.Background())
	c.Assert(err, check.ErrorMatches, "(?s)cannot connect to PostgreSQL: .*password authentication failed.*")
	c.Check(strings.Contains(err.Error(), "hunter2"), check.Equals, false)
}
