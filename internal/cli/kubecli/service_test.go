//go:build kube

package kubecli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

const busybox = "127.0.0.1:5000/busybox:1"

func TestMain(m *testing.M) { binaries.Main(m, "kube-dispatch") }

// tester is what a test and a benchmark have in common.
type tester interface {
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

// servedQueue is the built program, on the cluster of scripts/kube-cluster, with
// the rights of the shipped RBAC.
type servedQueue struct {
	tester
	dir, namespace string
	// env is added to that of each command.
	env     []string
	process *exec.Cmd
	log     bytes.Buffer
}

func startService(t tester, dir, namespace, settings string) *servedQueue {
	if os.Getenv("SERVICE_KUBECONFIG") == "" {
		t.Fatalf("these tests need the cluster that `make test-kube` starts")
	}
	s := &servedQueue{tester: t, dir: dir, namespace: namespace}
	s.configure(settings)
	s.start()
	return s
}

func (s *servedQueue) configure(settings string) {
	s.must(os.WriteFile(filepath.Join(s.dir, "config.yml"), []byte(settings), 0o600))
}

func (s *servedQueue) must(err error) {
	if err != nil {
		s.Fatalf("%v", err)
	}
}

func (s *servedQueue) command(args ...string) *exec.Cmd {
	cmd := exec.Command(binaries.Path("kube-dispatch"), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.Getenv("SERVICE_KUBECONFIG"),
		"KUBE_DISPATCH_STATE_DIR="+filepath.Join(s.dir, "state"), "CAPTURED=from the submitter's shell")
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

func (s *servedQueue) start() {
	s.process = s.command("serve", "--config", filepath.Join(s.dir, "config.yml"), "--default-image", busybox, "--namespace", s.namespace)
	s.process.Stderr = &s.log
	s.must(s.process.Start())
	s.await("the service", func() bool { return s.command("status").Run() == nil })
}

func (s *servedQueue) kill() {
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
}

func (s *servedQueue) close() {
	s.kill()
	s.Logf("the service's log:\n%s", &s.log)
}

func (s *servedQueue) output(cmd *exec.Cmd) string {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s: %v\n%s%s", cmd.Args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (s *servedQueue) run(args ...string) string { return s.output(s.command(args...)) }

// kubectl runs as the cluster's administrator.
func (s *servedQueue) kubectl(args ...string) string {
	return s.output(exec.Command("kubectl", append([]string{"--namespace", s.namespace}, args...)...))
}

// apply gives the cluster a manifest.
func (s *servedQueue) apply(format string, args ...any) {
	cmd := exec.Command("kubectl", "--namespace", s.namespace, "create", "-f", "-")
	cmd.Stdin = strings.NewReader("---\n" + fmt.Sprintf(format, args...))
	s.output(cmd)
}

// refusal returns what a command that must fail has printed.
func (s *servedQueue) refusal(args ...string) string {
	out, err := s.command(args...).CombinedOutput()
	if err == nil {
		s.Fatalf("%s did not fail: %s", args, out)
	}
	return string(out)
}

func (s *servedQueue) await(what string, done func() bool) {
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}

// submit queues a shell command, for an image that has no bash, and returns the task's id.
func (s *servedQueue) submit(script string, flags ...string) string {
	return s.run(append(append([]string{"submit"}, flags...), "--", script)...)
}

func (s *servedQueue) task(id string) (t task.Task) {
	s.must(json.Unmarshal([]byte(s.run("list", "--json", id)), &t))
	return t
}

// reach waits until a task is in a state, which must not be passed over.
func (s *servedQueue) reach(id string, state task.State) (t task.Task) {
	s.await(id+" to be "+string(state), func() bool {
		last := t.Explanation
		if t = s.task(id); t.Explanation != last {
			s.Logf("%s, attempt %d: %+v", id, len(t.Attempts), t.Explanation)
		}
		return t.State == state || t.State.Finished()
	})
	if t.State != state {
		s.Fatalf("not %s: %+v", state, t)
	}
	return t
}

// waitsAs waits until a task has that reason, and has not ended.
func (s *servedQueue) waitsAs(id string, reason dispatch.Reason) (t task.Task) {
	s.await(id+" to wait as "+string(reason), func() bool {
		last := t.Explanation
		if t = s.task(id); t.Explanation != last {
			s.Logf("%s: %+v", id, t.Explanation)
		}
		return t.Reason == reason || t.State.Finished()
	})
	if t.State.Finished() {
		s.Fatalf("it has ended: %+v", t)
	}
	return t
}

// objects names the Jobs, pods and Secrets that the service has made.
func (s *servedQueue) objects() []string {
	return strings.Fields(s.kubectl("get", "jobs,pods,secrets", "-l", "kube-dispatch/job", "-o", "name"))
}
