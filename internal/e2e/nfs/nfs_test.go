//go:build nfs

package nfs

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gopkg.in/check.v1"
)

// patience is long, since the guest is emulated and its host may be busy.
const patience = 4 * time.Minute

func Test(t *testing.T) { check.TestingT(t) }

// Suite gives each test a home directory on NFS.
type Suite struct {
	home    string
	started []*process
}

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpTest(c *check.C) {
	if name, _ := os.ReadFile("/run/login"); name == nil {
		c.Fatal("these tests stop and start the NFS server, and run only through `make test-nfs`")
	}
	*s = Suite{home: "/home/" + c.TestName()}
	c.Assert(exec.Command("on", "login", "mkdir", s.home).Run(), check.IsNil)
	// With one shared directory for all, the runner is copied once.
	settings := "PollInterval: 2s\nSettleTime: 30s\nCommandTimeout: 2m\nStandalone: {SharedDir: /home/shared}\n"
	c.Assert(os.WriteFile("/tmp/settings.yml", []byte(settings), 0o600), check.IsNil)
}

func (s *Suite) TearDownTest(*check.C) {
	for _, p := range s.started {
		_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL) // It may have ended.
		<-p.done
	}
}

// process is a shell script on one of the hosts. Its errors go to the console.
type process struct {
	*exec.Cmd
	lines chan string
	done  chan struct{}
}

func (s *Suite) start(c *check.C, host, script string) *process {
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	p := &process{Cmd: exec.CommandContext(ctx, "on", host, "sh", "-c", "cd && "+script), lines: make(chan string, 1000), done: make(chan struct{})}
	p.Env, p.Stderr, p.SysProcAttr = append(os.Environ(), "HOME="+s.home), os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	stdout, err := p.StdoutPipe()
	c.Assert(err, check.IsNil)
	c.Assert(p.Start(), check.IsNil)
	s.started = append(s.started, p)
	go func() {
		defer cancel()
		for scanner := bufio.NewScanner(stdout); scanner.Scan(); {
			p.lines <- scanner.Text()
		}
		close(p.lines)
		_ = p.Wait() // ProcessState says how it went.
		close(p.done)
	}()
	return p
}

func (p *process) result() (output string, status int) {
	var lines []string
	for line := range p.lines {
		lines = append(lines, line)
	}
	<-p.done
	return strings.Join(lines, "\n"), p.ProcessState.ExitCode()
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (s *Suite) ok(c *check.C, host, script string) string {
	output, status := s.start(c, host, script).result()
	c.Assert(status, check.Equals, 0, check.Commentf("%s\n%s", script, output))
	return output
}

func eventually(c *check.C, what string, holds func() bool) {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("it never came about that %s", what)
		}
	}
}

const serve = "exec lsf-dispatch serve --standalone -config /tmp/settings.yml"

func (s *Suite) answers(c *check.C, host string) bool {
	_, status := s.start(c, host, "lsf-dispatch list 2>/dev/null").result()
	return status == 0
}

func (s *Suite) serve(c *check.C) *process {
	service := s.start(c, "login", serve)
	eventually(c, "the service answers", func() bool {
		c.Assert(service.ended(), check.Equals, false)
		return s.answers(c, "login")
	})
	return service
}

func (s *Suite) TestAChainRunsOnceAndItsOutputShowsAtOnce(c *check.C) {
	s.serve(c)
	s.ok(c, "login", `for i in 1 2 3; do
		echo "{\"name\": \"n$i\", \"after\": [$after], \"command\": \"echo $i | tee -a ran\"}"; after="\"n$i\""
	done | lsf-dispatch submit --wait -`)
	c.Check(s.ok(c, "login", "lsf-dispatch logs --last 2>/dev/null"), check.Equals, "1\n2\n3")
	c.Check(s.ok(c, "node", "cat ran"), check.Equals, "1\n2\n3")
	s.ok(c, "login", "lsf-dispatch backup saved.db")
}

// Two caches can hide output: the reader's remembers for 30 s that there was no
// file, and the writer's holds what is written for as long. Either makes every
// try fail, whereas a busy machine spoils only some.
func (s *Suite) TestFollowedOutputShowsWithinThreeSeconds(c *check.C) {
	s.serve(c)
	const tries = 4
	for try := range tries {
		// The reader is there first. The task goes on once the reader has seen its line.
		seen := fmt.Sprintf("/tmp/seen%d.", try)
		task := `for i in 1 2 3; do cut -d" " -f1 /proc/uptime; until [ -e ` + seen + `$i ]; do sleep 0.5; done; done`
		follower := s.start(c, "login", `exec lsf-dispatch submit --follow -- '`+task+`'`)
		var slowest float64
		for i := 1; i <= 3; i++ {
			select {
			case line := <-follower.lines:
				uptime, _ := os.ReadFile("/proc/uptime")
				slowest = max(slowest, number(c, string(uptime))-number(c, line))
			case <-time.After(patience):
				c.Fatal("no output shows while the task runs")
			}
			c.Assert(os.WriteFile(seen+strconv.Itoa(i), nil, 0o600), check.IsNil)
		}
		_, status := follower.result()
		c.Check(status, check.Equals, 0)
		if c.Logf("the slowest of three lines showed after %.1f s", slowest); slowest <= 3 {
			return
		}
	}
	c.Errorf("in none of %d tries did every line show within three seconds", tries)
}

func number(c *check.C, text string) float64 {
	first, _, _ := strings.Cut(text, " ")
	n, err := strconv.ParseFloat(first, 64)
	c.Assert(err, check.IsNil)
	return n
}

// This kernel goes on reading and writing a file whose lock it has lost. So the
// test shows that the queue lives through the loss, not that it opens files anew.
func (s *Suite) TestLostLocksLeaveOneServiceAtWork(c *check.C) {
	service := s.serve(c)
	before := s.ok(c, "login", "lsf-dispatch submit --wait -- true")
	// The server forgets the client, as it does when a lease runs out.
	clients, _ := filepath.Glob("/proc/fs/nfsd/clients/*/ctl")
	c.Assert(clients, check.Not(check.HasLen), 0)
	for _, ctl := range clients {
		c.Assert(os.WriteFile(ctl, []byte("expire\n"), 0), check.IsNil)
	}
	eventually(c, "the kernel has lost the locks, and the queue takes a task", func() bool {
		_, status := s.start(c, "login", "lsf-dispatch submit -- true && dmesg | grep 'lost .* locks'").result()
		return status == 0
	})
	s.ok(c, "login", "lsf-dispatch submit --wait -- true && lsf-dispatch wait --all "+before)

	second := s.start(c, "node", serve)
	eventually(c, "one of two services gives up", func() bool { return service.ended() || second.ended() })
	eventually(c, "the other serves", func() bool {
		return !service.ended() && s.answers(c, "login") || !second.ended() && s.answers(c, "node")
	})
}

func (s *Suite) TestOfTwoHostsThatStartTogetherOneServes(c *check.C) {
	services := map[string]*process{"left": s.start(c, "left", serve), "right": s.start(c, "right", serve)}
	eventually(c, "one gives up", func() bool { return services["left"].ended() || services["right"].ended() })
	eventually(c, "the other serves", func() bool {
		return !services["left"].ended() && s.answers(c, "left") || !services["right"].ended() && s.answers(c, "right")
	})
}

func (s *Suite) TestAServerThatStopsHoldsUpNoCommandAndNoStop(c *check.C) {
	s.home = c.MkDir() // The state directory is local.
	service := s.serve(c)
	first := s.ok(c, "login", "lsf-dispatch submit --wait -- echo hello")
	s.ok(c, "login", "nfsd 0")
	defer func() { _ = exec.Command("nfsd", "4").Run() }()
	eventually(c, "the status names the shared directory", func() bool {
		output, status := s.start(c, "login", "lsf-dispatch status").result()
		return status == 1 && strings.Contains(output, "does not answer")
	})
	second := s.ok(c, "login", "lsf-dispatch submit -- true")
	_, status := s.start(c, "login", "lsf-dispatch logs "+first).result()
	c.Check(status, check.Equals, 1)
	c.Assert(service.Process.Signal(syscall.SIGTERM), check.IsNil)
	eventually(c, "the service has stopped", service.ended)
	c.Check(service.ProcessState.ExitCode(), check.Equals, 0)

	s.ok(c, "login", "nfsd 4 && touch /home/back") // That waits for the server's grace time.
	s.serve(c)
	c.Check(s.ok(c, "login", "lsf-dispatch wait "+second+" && lsf-dispatch logs "+first), check.Equals, "hello")
}

func (s *Suite) TestPackedTasksRunOnceAndTheirOutputShowsAtOnce(c *check.C) {
	const n, steps = 30, 5 // The guest is emulated, and so very slow.
	s.serve(c)
	sweep := func(script string) (ids []string, took time.Duration) {
		began := time.Now()
		return strings.Fields(s.ok(c, "login", script+" | lsf-dispatch submit --workers 2 --wait -")), time.Since(began)
	}
	ids, took := sweep(fmt.Sprintf(`seq %d | sed 's/.*/echo &; echo & >>\/tmp\/packed/'`, n))
	c.Logf("%d packed tasks took %v from submit on: %.1f a second", n, took, n/took.Seconds())
	c.Assert(len(ids) >= n, check.Equals, true)
	c.Check(s.ok(c, "node", "sort -n /tmp/packed"), check.Equals, s.ok(c, "node", fmt.Sprint("seq ", n)))
	c.Check(s.ok(c, "login", "lsf-dispatch logs "+ids[n-1]), check.Equals, strconv.Itoa(n))

	_, took = sweep(fmt.Sprintf(`for i in $(seq %d); do
		echo "{\"name\": \"n$i\", \"after\": [$after], \"command\": \"echo $i >>ran\"}"; after="\"n$i\""
	done`, steps))
	c.Logf("a packed chain of %d took %v", steps, took)
	c.Check(s.ok(c, "node", "cat ran"), check.Equals, s.ok(c, "node", fmt.Sprint("seq ", steps)))
}
