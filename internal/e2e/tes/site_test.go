// Package tes_test drives the built service through TES, on a simulated cluster
// that really runs the jobs. With the tag "tes", it does so with real clients
// and real Apptainer: see make test-tes.
package tes_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

const (
	// patience bounds every wait. Only a failing test reaches it.
	patience = 5 * time.Minute
	token    = "queue-token"
	// These are known only to the tests' own object storage.
	keyID, secretKey = "dummy-key-id", "dummy-secret-key"
)

func TestMain(m *testing.M) { binaries.Main(m, "lsf-dispatch", "fakelsf") }

func Test(t *testing.T) { check.TestingT(t) }

// site is a cluster and a service whose allowed directory is data.
type site struct {
	home, data, url string
	env             []string
	cluster         *fakelsf.Cluster
	cleanups        []func()
}

func (s *site) TearDownTest(c *check.C) {
	for i := len(s.cleanups) - 1; i >= 0; i-- {
		s.cleanups[i]()
	}
	if c.Failed() {
		c.Log(read(s.home, "service.log"))
	}
}

// open starts the site, with path first on PATH and the given settings for
// Apptainer. In those for TES, DATA stands for the allowed directory.
func (s *site) open(c *check.C, path, apptainer, tes string) {
	*s = site{home: c.MkDir(), data: c.MkDir()}
	s.cluster = fakelsf.New(fakelsf.Options{Body: fakelsf.Exec, KillInterval: time.Second})
	server, err := fakelsf.Serve(s.cluster, binaries.Path("fakelsf"))
	c.Assert(err, check.IsNil)
	s.cleanups = append(s.cleanups, s.cluster.Close, func() { _ = server.Close() })
	s.env = []string{"HOME=" + s.home, "TMPDIR=" + c.MkDir(), "PATH=" + strings.Join([]string{server.Bin(), binaries.Dir(), path, "/usr/bin:/bin"}, ":")}
	s.env = append(s.env, "APPTAINER_NOHTTPS=1") // For the tests' own registry.
	s.env = append(s.env, "AWS_ACCESS_KEY_ID="+keyID, "AWS_SECRET_ACCESS_KEY="+secretKey, "AWS_EC2_METADATA_DISABLED=true")
	write(c, s.home, "settings.yml", fmt.Sprintf(`
PollInterval: 200ms
SettleTime: 2s
CommandTimeout: 1m
Management: {Listen: "127.0.0.1:0", Token: management-token}
Standalone: {Token: %s, Apptainer: %s, TES: {AllowedDirectories: [%q], %s}}
`, token, apptainer, s.data, strings.ReplaceAll(tes, "DATA", s.data)))
	s.start(c, "exec lsf-dispatch serve --standalone -config settings.yml >service.log 2>&1")
	eventually(c, "the service listens", func() bool {
		s.url = strings.TrimSpace(read(s.home, ".local/state/lsf-dispatch/url"))
		return s.url != ""
	})
}

func (s *site) command(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.home, s.env, 10*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// start runs a script until the test ends.
func (s *site) start(c *check.C, script string) {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := s.command(ctx, script)
	s.cleanups = append(s.cleanups, func() {
		cancel()
		_ = cmd.Wait() // It was killed.
	})
	c.Assert(cmd.Start(), check.IsNil)
}

// sh runs a script that must succeed, and returns all that it prints.
func (s *site) sh(c *check.C, script string) string {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	out, err := s.command(ctx, script).CombinedOutput()
	c.Assert(err, check.IsNil, check.Commentf("%s\n%s", script, out))
	return string(out)
}

// call sends a request with a bearer token, and decodes a good reply.
func call(c *check.C, method, url, bearer, body string, into any) int {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	c.Assert(err, check.IsNil)
	request.Header.Set("Authorization", "Bearer "+bearer)
	response, err := http.DefaultClient.Do(request)
	c.Assert(err, check.IsNil)
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	c.Assert(err, check.IsNil)
	if into != nil {
		c.Assert(response.StatusCode, check.Equals, http.StatusOK, check.Commentf("%s", data))
		c.Assert(json.Unmarshal(data, into), check.IsNil)
	}
	return response.StatusCode
}

type reply struct {
	ID, Name, State string
	Logs            []struct {
		Logs       []document.ExecutorLog
		Outputs    []document.OutputLog
		SystemLogs []string `json:"system_logs"`
	}
}

func (s *site) create(c *check.C, t document.Task) string {
	body, err := json.Marshal(t)
	c.Assert(err, check.IsNil)
	var created reply
	call(c, "POST", s.url+"/ga4gh/tes/v1/tasks", token, string(body), &created)
	return created.ID
}

// await waits for a task's end, which must be the given one.
func (s *site) await(c *check.C, id, state string) (r reply) {
	eventually(c, id+" ends", func() bool {
		call(c, "GET", s.url+"/ga4gh/tes/v1/tasks/"+id+"?view=FULL", token, "", &r)
		return strings.Contains("COMPLETE EXECUTOR_ERROR SYSTEM_ERROR CANCELED", r.State)
	})
	c.Assert(r.State, check.Equals, state, check.Commentf("%+v", r))
	return r
}

func eventually(c *check.C, what string, holds func() bool) {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

func write(c *check.C, dir, name, text string) {
	path := filepath.Join(dir, name)
	c.Assert(os.MkdirAll(filepath.Dir(path), 0o755), check.IsNil)
	c.Assert(os.WriteFile(path, []byte(text), 0o755), check.IsNil)
}

// read returns "" for a file that is not there.
func read(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}

func absolute(c *check.C, path string) string {
	path, err := filepath.Abs(path)
	c.Assert(err, check.IsNil)
	return path
}

func shell(image, script string) document.Executor {
	return document.Executor{Image: image, Command: []string{"sh", "-c", script}}
}
