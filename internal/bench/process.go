package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

const managementToken = "benchManagementToken0123456789abcdefghijklmnopqrs"

const arvadosFile = `Clusters:
  zzzzz:
    SystemRootToken: %s
    ManagementToken: %s
    TLS: {Insecure: true}
    PostgreSQL: {Connection: %s}
    Services:
      Controller: {ExternalURL: "https://%[4]s"}
      Websocket: {ExternalURL: "wss://%[4]s/websocket"}
      DispatchLSF: {InternalURLs: {"http://%s": {}}}
    Containers: {CloudVMs: {PollInterval: %v}}
`

// A process is the dispatcher under test.
type process struct {
	cmd     *exec.Cmd
	poll    time.Duration
	address string // Of its management API.
	logFile string
	ended   chan struct{}
}

// start runs the dispatcher with Arvados's file, or with one of lsf-dispatch's
// own if there are settings to put in it.
func (s *site) start(poll time.Duration, settings string) error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	p := &process{poll: poll, address: free.Addr().String(), logFile: filepath.Join(s.dir, "log"), ended: make(chan struct{})}
	file := filepath.Join(s.dir, "config.yml")
	text := fmt.Appendf(nil, arvadosFile, arvadostest.RootToken, managementToken, cmp.Or(s.database, "{}"), s.api.Listener.Addr(), p.address, poll)
	err = cmp.Or(free.Close(), os.WriteFile(file, text, 0o600))
	if settings != "" {
		file = filepath.Join(s.dir, "own.yml")
		err = cmp.Or(err, os.WriteFile(file, []byte("Arvados: config.yml\n"+settings), 0o600))
	}
	if err != nil {
		return err
	}
	log, err := os.Create(p.logFile)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	p.cmd = exec.Command(s.command[0], slices.Concat(s.command[1:], []string{"-config", file})...)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // As under systemd, whether or not we have a terminal.
	// Arvados's own variables could lead it to a real cluster.
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "ARVADOS_") })
	p.cmd.Env = append(p.cmd.Env, "PATH="+s.commands.Bin()+":"+os.Getenv("PATH"), "LSF_DISPATCH_STATE_DIR="+s.dir)
	if err := p.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState says how it went.
		close(p.ended)
	}()
	s.dispatcher = p
	return nil
}

// stop ends the dispatcher, if one runs.
func (s *site) stop() {
	if p := s.dispatcher; p != nil {
		_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
		defer time.AfterFunc(5*time.Second, func() { _ = p.cmd.Process.Kill() }).Stop()
		<-p.ended
	}
}

// failure describes a process that has ended by itself.
func (p *process) failure() error {
	log, _ := os.ReadFile(p.logFile)
	return fmt.Errorf("the dispatcher ended with %v, after saying: %s", p.cmd.ProcessState, log[max(len(log)-1000, 0):])
}

// usage is what a process has used, not counting its children.
type usage struct {
	cpu            float64 // Seconds.
	resident, peak float64 // Bytes.
}

func (p *process) usage() (usage, error) {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return usage{}, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return usage{}, err
	}
	status, err := proc.NewStatus()
	return usage{stat.CPUTime(), float64(status.VmRSS), float64(status.VmHWM)}, err
}

var goroutinesLine = regexp.MustCompile(`(?m)^go_goroutines (\d+)$`)

// goroutines reads the usual Prometheus metric of a Go program.
func (p *process) goroutines(ctx context.Context) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+managementToken)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	match := goroutinesLine.FindSubmatch(body)
	if match == nil {
		return 0, cmp.Or(err, fmt.Errorf("/metrics answered %s with no go_goroutines", resp.Status))
	}
	return strconv.Atoi(string(match[1]))
}
