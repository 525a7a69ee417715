package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/client"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A queueSite is the built-in queue on a fake LSF that really runs its jobs. It
// has no Arvados.
type queueSite struct {
	*site
	queue *client.Client
}

func (b *bench) newQueueSite(ctx context.Context, jobs int) (*queueSite, error) {
	return b.openQueueSite(ctx, jobs, fmt.Sprintf("Limits: {Jobs: %d}\n", jobs), fakelsf.Options{Body: fakelsf.Exec})
}

func (b *bench) openQueueSite(ctx context.Context, slots int, settings string, cluster fakelsf.Options) (_ *queueSite, err error) {
	s := &queueSite{site: &site{bench: b}}
	cluster.NoHistory, cluster.KillInterval = true, 200*time.Millisecond
	cluster.Hosts = []fakelsf.Host{{Name: "node", CPUs: slots, MemoryMiB: 1 << 20}}
	s.lsf = fakelsf.New(cluster)
	if s.commands, err = fakelsf.Serve(s.lsf, b.fakelsf); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "bench-"); err == nil {
		s.queue = client.New(client.Options{StateDir: s.path("state"), Patience: time.Minute})
		err = os.WriteFile(s.path("own.yml"), []byte("PollInterval: 1s\n"+settings), 0o600)
	}
	if err == nil {
		err = s.serve(ctx)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *queueSite) close() {
	s.stop()
	_ = s.commands.Close() // At worst it leaves a temporary directory, as does the last line.
	s.lsf.Close()
	_ = os.RemoveAll(s.dir)
}

func (s *queueSite) path(name string) string { return filepath.Join(s.dir, name) }

// launch starts the program, whose output goes to a file of that name.
func (s *queueSite) launch(log string, args ...string) (*process, error) {
	p := &process{logFile: s.path(log), ended: make(chan struct{})}
	output, err := os.Create(p.logFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	p.cmd = exec.Command(s.command[0], slices.Concat(s.command[1:], args, []string{"--state-dir", s.path("state")})...)
	p.cmd.Stdout, p.cmd.Stderr = output, output
	p.cmd.Env = append(os.Environ(), "PATH="+s.commands.Bin()+":"+os.Getenv("PATH"))
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState says how it went.
		close(p.ended)
	}()
	return p, nil
}

// serve starts the service, and waits until it answers for its tasks.
func (s *queueSite) serve(ctx context.Context) (err error) {
	if s.dispatcher, err = s.launch("service.log", "serve", "--standalone", "-config", s.path("own.yml")); err != nil {
		return err
	}
	return s.await(ctx, "the service", func() bool {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := s.queue.List(ctx, task.Filter{Limit: 1})
		return err == nil
	})
}

// kill ends a process as kill -9 does.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.ended
}

// watchPeak returns a function that waits for the process's end, and gives the
// most memory that it has had. The kernel's own figure for a child that has ended
// counts its parent's memory too.
func (p *process) watchPeak() func() float64 {
	peak, done := 0.0, make(chan struct{})
	go func() {
		defer close(done)
		for {
			if u, err := p.usage(); err == nil {
				peak = max(peak, u.peak)
			}
			select {
			case <-p.ended:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	}()
	return func() float64 {
		<-done
		return peak
	}
}

// timed runs a command that must succeed, and returns the seconds that it took.
func (s *queueSite) timed(args ...string) (float64, error) {
	began := time.Now()
	p, err := s.launch(args[0]+".log", args...)
	if err != nil {
		return 0, err
	}
	if <-p.ended; !p.cmd.ProcessState.Success() {
		return 0, fmt.Errorf("%s: %w", strings.Join(args, " "), p.failure())
	}
	return time.Since(began).Seconds(), nil
}

// writeLines makes a file of n lines, and returns its path.
func (s *queueSite) writeLines(name string, n int, line func(i int) string) (string, error) {
	f, err := os.Create(s.path(name))
	if err != nil {
		return "", err
	}
	w := bufio.NewWriter(f)
	for i := range n {
		_, _ = w.WriteString(line(i)) // Flush reports any error.
	}
	return f.Name(), cmp.Or(w.Flush(), f.Close())
}
