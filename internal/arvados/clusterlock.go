package arvados

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/config"
)

const (
	// All of Arvados's dispatchers take advisory lock 10005.
	takeLock = `SELECT pg_try_advisory_lock(10005)`
	// findLock counts the holders of that lock; a condition may follow.
	findLock = `SELECT count(*) > 0 FROM pg_locks
		WHERE locktype = 'advisory' AND classid = 0 AND objid = 10005 AND objsubid = 1 AND granted
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`
	stillOurs = findLock + ` AND pid = pg_backend_pid()`
	// dropIfDead has the server free the lock a minute after our host falls
	// silent, not after the system's two hours. We stop acting long before.
	dropIfDead = `SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3`
)

// LockOptions configures a ClusterLock.
type LockOptions struct {
	// Connection is the cluster's PostgreSQL.Connection.
	Connection map[string]config.Secret
	Logger     logrus.FieldLogger
}

// ClusterLock is the PostgreSQL advisory lock that lets only one dispatcher of
// a cluster act, whether it is this program or one of Arvados's own.
type ClusterLock struct {
	config *pgconn.Config
	logger logrus.FieldLogger
	// period is the time between tries and between checks, and patience is how
	// long the database may take to answer.
	period, patience time.Duration

	mu  sync.Mutex
	err error
}

// NewClusterLock checks the settings, and makes no connection.
func NewClusterLock(o LockOptions) (*ClusterLock, error) {
	quote := strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	settings := "application_name=lsf-dispatch"
	for _, keyword := range slices.Sorted(maps.Keys(o.Connection)) {
		// The password stays out of the text, which errors quote.
		if value := string(o.Connection[keyword]); value != "" && keyword != "password" && !libpqOnly(keyword) {
			settings += fmt.Sprintf(" %s='%s'", keyword, quote.Replace(value))
		}
	}
	parsed, err := pgconn.ParseConfig(settings)
	if e, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		e.ConnString = ""
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use PostgreSQL.Connection: %w", err)
	}
	if password := o.Connection["password"]; password != "" {
		parsed.Password = string(password)
	}
	return &ClusterLock{config: parsed, logger: orQuiet(o.Logger), period: time.Second, patience: 10 * time.Second}, nil
}

// libpqOnly reports whether a keyword tunes only libpq. Our driver would pass
// it on to the server, which would refuse the connection.
func libpqOnly(keyword string) bool {
	return strings.HasPrefix(keyword, "keepalives") || keyword == "fallback_application_name" || keyword == "gssencmode"
}

// Hold waits for the lock, and runs act while it has it. If the lock is lost,
// act's context ends, and once act has returned Hold waits again. It returns
// act's result when that ends for any other cause, and nil if ctx ends first.
// A lock that is not lost is kept until act has returned.
func (l *ClusterLock) Hold(ctx context.Context, act func(context.Context) error) error {
	for {
		conn := l.acquire(ctx)
		if conn == nil {
			return nil
		}
		l.logger.Info("took the cluster lock")
		held, lose := context.WithCancelCause(ctx)
		// The watch outlasts ctx: cancelling a query would close the connection.
		acting, done := context.WithCancel(context.Background())
		var lost error
		var watching sync.WaitGroup
		watching.Go(func() {
			if lost = l.watch(acting, conn); lost != nil {
				l.logger.WithError(lost).Error("lost the cluster lock; taking no action until it is back")
				lose(lost)
			}
		})
		err := act(held)
		done()
		watching.Wait()
		lose(nil)
		l.close(conn)
		if lost == nil {
			return err
		}
		_ = sleep(ctx, l.period) // acquire sees the end of ctx.
	}
}

// acquire returns a connection that has the lock, or nil once ctx has ended.
func (l *ClusterLock) acquire(ctx context.Context) *pgconn.PgConn {
	var conn *pgconn.PgConn
	for first := true; ctx.Err() == nil; first = false {
		var taken bool
		var err error
		if conn == nil {
			conn, err = l.connect(ctx)
		}
		if err == nil {
			taken, err = l.ask(ctx, conn, takeLock)
		}
		if ctx.Err() != nil {
			break
		}
		changed := l.setErr(err) || first
		switch {
		case taken:
			return conn
		case err != nil:
			if changed {
				l.logger.WithError(err).Error("cannot reach the cluster lock; standing by")
			}
			l.close(conn)
			conn = nil
		case changed:
			l.logger.Info("another dispatcher has the cluster lock; standing by")
		}
		_ = sleep(ctx, l.period) // The loop sees the end of ctx.
	}
	l.close(conn)
	return nil
}

// watch returns an error as soon as the lock is in doubt, or nil when ctx ends.
func (l *ClusterLock) watch(ctx context.Context, conn *pgconn.PgConn) error {
	for {
		// Reading shows a closed connection at once; asking shows a silent one.
		idle, cancel := context.WithTimeout(ctx, l.period)
		err := conn.WaitForNotification(idle)
		cancel()
		ours := false
		if err == nil || !conn.IsClosed() {
			ours, err = l.ask(ctx, conn, stillOurs)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case !ours:
			return errors.New("the session no longer has it; connect to PostgreSQL directly, not through a pooler")
		}
	}
}

// Try reports whether the lock is free. It takes nothing, so it cannot hold up
// a dispatcher that is starting.
func (l *ClusterLock) Try(ctx context.Context) (free bool, err error) {
	conn, err := l.connect(ctx)
	if err != nil {
		return false, err
	}
	defer l.close(conn)
	taken, err := l.ask(ctx, conn, findLock)
	return err == nil && !taken, err
}

// Err returns why Hold cannot reach the database. It is nil while it can,
// whoever has the lock.
func (l *ClusterLock) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

func (l *ClusterLock) setErr(err error) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed = (l.err == nil) != (err == nil)
	l.err = err
	return changed
}

func (l *ClusterLock) connect(ctx context.Context) (*pgconn.PgConn, error) {
	ctx, cancel := context.WithTimeout(ctx, l.patience)
	defer cancel()
	conn, err := pgconn.ConnectConfig(ctx, l.config)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to PostgreSQL: %w", err)
	}
	// Best effort: the next query shows whether the connection works.
	_ = conn.Exec(ctx, dropIfDead).Close()
	return conn, nil
}

// ask runs a query whose answer is one boolean.
func (l *ClusterLock) ask(ctx context.Context, conn *pgconn.PgConn, sql string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, l.patience)
	defer cancel()
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		return false, fmt.Errorf("cannot ask PostgreSQL: %w", err)
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) != 1 {
		return false, errors.New("cannot ask PostgreSQL: the answer is not one value")
	}
	return string(results[0].Rows[0][0]) == "t", nil
}

// close ends the session, which frees the lock.
func (l *ClusterLock) close(conn *pgconn.PgConn) {
	if conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), l.period)
	defer cancel()
	// After a time-out the driver would keep the socket, and so the lock, a while.
	_, _ = conn.Close(ctx), conn.Conn().Close()
}
