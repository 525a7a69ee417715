package fakelsf

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// A server's directory holds the client, the socket, and bin, which is full of
// links to the client. So a command finds its cluster whatever its environment.
const (
	clientFile = "client"
	socketFile = "socket"
	binDir     = "bin"

	// userVariable names the user that a command runs as.
	userVariable = "FAKELSF_USER"
	maxFrame     = 256 << 10
	maxRequest   = 64 << 20
)

func commandNames() []string {
	return slices.Concat(slices.Sorted(maps.Keys(programs)), otherCommands, []string{"sudo", controlCommand})
}

// frame is a piece of a command's output. The last one holds its exit status.
type frame struct {
	Result
	Last bool
}

// Server puts a [Cluster] behind executables.
type Server struct {
	cluster  *Cluster
	dir      string
	user     string
	listener net.Listener
	cancel   context.CancelFunc
	calls    sync.WaitGroup
}

// Serve makes a private temporary directory of commands that answer from c:
// LSF's, sudo and fakectl. Executable is the path of the fakelsf program, or of
// any other that begins by calling [Impersonate]. Commands run as the user that
// $FAKELSF_USER names, or else as this process's user.
func Serve(c *Cluster, executable string) (*Server, error) {
	dir, err := os.MkdirTemp("", "fakelsf-")
	if err != nil {
		return nil, fmt.Errorf("cannot make the cluster's directory: %w", err)
	}
	s := &Server{cluster: c, dir: dir, user: strconv.Itoa(os.Getuid())}
	if u, err := user.Current(); err == nil {
		s.user = u.Username
	}
	if err := s.install(executable); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot install LSF's commands: %w", err), os.RemoveAll(dir))
	}
	if s.listener, err = net.Listen("unix", filepath.Join(dir, socketFile)); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot listen: %w; set TMPDIR to a short, local path", err), os.RemoveAll(dir))
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	s.calls.Go(func() { s.accept(ctx) })
	return s, nil
}

// Bin returns the directory of the commands, to be put first on PATH.
func (s *Server) Bin() string { return filepath.Join(s.dir, binDir) }

// EnvDir returns the directory of lsf.conf, for LSF_ENVDIR. The file tells the unit of sizes.
func (s *Server) EnvDir() string { return s.dir }

// Close ends the commands in progress and removes the directory. It leaves the
// cluster open.
func (s *Server) Close() error {
	s.cancel()
	_ = s.listener.Close() // It fails only if it is closed.
	s.calls.Wait()
	return os.RemoveAll(s.dir)
}

func (s *Server) install(executable string) (err error) {
	if s.dir, err = filepath.Abs(s.dir); err != nil {
		return err
	}
	if executable, err = filepath.EvalSymlinks(executable); err != nil {
		return err
	}
	client := filepath.Join(s.dir, clientFile)
	if os.Link(executable, client) != nil {
		err = copyExecutable(executable, client)
	}
	err = cmp.Or(err, os.Mkdir(s.Bin(), 0o700))
	err = cmp.Or(err, os.WriteFile(filepath.Join(s.EnvDir(), "lsf.conf"), []byte("LSF_UNIT_FOR_LIMITS="+s.cluster.opts.Unit+"\n"), 0o600))
	for _, name := range commandNames() {
		err = cmp.Or(err, os.Symlink(client, filepath.Join(s.Bin(), name)))
	}
	return err
}

func copyExecutable(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	// A child forked while the copy is open would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(to, data, 0o700)
}

func (s *Server) accept(ctx context.Context) {
	for ctx.Err() == nil {
		if conn, err := s.listener.Accept(); err == nil {
			s.calls.Go(func() { s.handle(ctx, conn) })
		} else if ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond) // Out of descriptors, for now.
		}
	}
}

func (s *Server) handle(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.calls.Go(func() {
		<-ctx.Done()
		_ = conn.Close()
	})
	var cmd Command
	if gob.NewDecoder(io.LimitReader(conn, 2*maxRequest)).Decode(&cmd) != nil {
		return
	}
	s.calls.Go(func() {
		_, _ = conn.Read(make([]byte, 1)) // It returns when the client dies.
		cancel()
	})
	out := gob.NewEncoder(conn)
	send := func(f frame) {
		// A long listing goes in pieces, so that neither end copies it whole.
		for len(f.Stdout) > maxFrame && out.Encode(frame{Result: Result{Stdout: f.Stdout[:maxFrame]}}) == nil {
			f.Stdout = f.Stdout[maxFrame:]
		}
		if out.Encode(f) != nil {
			cancel()
		}
	}
	cmd.User = cmp.Or(getenv(cmd.Env, userVariable), s.user)
	if cmd.name() == controlCommand {
		send(frame{s.cluster.fakectl(cmd), true})
	} else if r := s.cluster.run(ctx, cmd, func(r Result) { send(frame{Result: r}) }); r.Exit != abandoned {
		send(frame{Result{Exit: r.Exit}, true})
	}
}
