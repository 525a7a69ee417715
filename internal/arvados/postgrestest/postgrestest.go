// Package postgrestest runs a PostgreSQL server of its own on loopback, from
// Debian's package, for tests of the cluster lock. It works as root or not.
package postgrestest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Password needs quoting wherever it goes.
const Password = `it's a \secret`

// Server is a database cluster in a temporary directory.
type Server struct {
	// Address is host:port.
	Address  string
	bin, dir string
	owner    *syscall.Credential
	process  *exec.Cmd
}

// New makes a database cluster and starts it. The caller must Close it.
func New() (*Server, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		return nil, errors.New("PostgreSQL is missing; install Debian's package postgresql")
	}
	dir, err := os.MkdirTemp("", "postgres")
	if err != nil {
		return nil, err
	}
	s := &Server{bin: filepath.Dir(found[len(found)-1]), dir: dir}
	for _, step := range []func() error{s.dropRoot, s.choosePort, s.initialize, s.Start} {
		if err := step(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// dropRoot gives the server to nobody if we are root, as which it will not run.
func (s *Server) dropRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.dir, uid, gid)
}

func (s *Server) choosePort() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.Address = listener.Addr().String()
	return listener.Close()
}

func (s *Server) initialize() error {
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(Password), 0o644); err != nil {
		return err
	}
	out, err := s.command("initdb", "--no-sync", "--no-locale", "-A", "scram-sha-256", "-U", "arvados", "--pwfile=password", "data").CombinedOutput()
	if err != nil {
		return fmt.Errorf("cannot make a database: initdb said %q: %w", out, err)
	}
	return nil
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// Connection returns the libpq keywords, as in PostgreSQL.Connection.
func (s *Server) Connection() map[string]string {
	host, port, _ := net.SplitHostPort(s.Address)
	return map[string]string{"host": host, "port": port, "user": "arvados", "password": Password, "dbname": "postgres", "sslmode": "disable"}
}

// Connect opens a session.
func (s *Server) Connect(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig("postgres://arvados@" + s.Address + "/postgres?sslmode=disable")
	if err != nil {
		return nil, err
	}
	config.Password = Password
	return pgconn.ConnectConfig(ctx, config)
}

// Start runs the server, and waits until it answers.
func (s *Server) Start() error {
	host, port, _ := net.SplitHostPort(s.Address)
	process := s.command("postgres", "-D", "data", "-F", "-h", host, "-p", port, "-k", "")
	if err := process.Start(); err != nil {
		return err
	}
	s.process = process
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		conn, err := s.Connect(ctx)
		if err == nil {
			return conn.Close(ctx)
		}
		if ctx.Err() != nil {
			return fmt.Errorf("cannot start PostgreSQL: %w", err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Stop ends all sessions and the server, and keeps the data for [Server.Start].
func (s *Server) Stop() error {
	process := s.process
	if process == nil {
		return nil
	}
	s.process = nil
	return errors.Join(process.Process.Signal(syscall.SIGINT), process.Wait())
}

// Close stops the server and removes its data.
func (s *Server) Close() error { return errors.Join(s.Stop(), os.RemoveAll(s.dir)) }
