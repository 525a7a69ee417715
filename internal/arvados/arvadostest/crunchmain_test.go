package arvadostest

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"gopkg.in/check.v1"
)

func TestMain(m *testing.M) {
	if os.Args[0] == "crunch-run" {
		os.Exit(CrunchRunMain(os.Args[1:]))
	}
	os.Exit(m.Run())
}

func (*Suite) TestCrunchRunAsAProcess(c *check.C) {
	running := make(chan struct{}, 1)
	s := New(Options{OnEvent: func(e Event) {
		if e.State == Running && e.From == Locked {
			running <- struct{}{}
		}
	}})
	server := httptest.NewTLSServer(s)
	defer server.Close()
	self, err := os.Executable()
	c.Assert(err, check.IsNil)
	id := s.Add(Request{State: Locked, Behavior: Behavior{Work: Forever}})
	command := func(key string) *exec.Cmd {
		secret := hmac.New(sha256.New, []byte(key))
		secret.Write([]byte(id))
		return &exec.Cmd{Path: self, Args: []string{"crunch-run", "--runtime-engine=docker", id}, Env: []string{
			"ARVADOS_API_HOST=" + server.Listener.Addr().String(), "ARVADOS_API_HOST_INSECURE=1",
			"ARVADOS_API_TOKEN=" + RootToken, fmt.Sprintf("GatewayAuthSecret=%x", secret.Sum(nil)),
		}}
	}
	out, _ := command("wrong").CombinedOutput()
	c.Check(string(out), check.Matches, "(?s).*GatewayAuthSecret is missing or wrong\n.*")

	process := command(RootToken)
	c.Assert(process.Start(), check.IsNil)
	select {
	case <-running:
	case <-time.After(time.Minute):
	}
	c.Check(process.Process.Signal(syscall.SIGINT), check.IsNil)
	c.Check(process.Wait(), check.ErrorMatches, "exit status 1")
	c.Check(s.Count(Cancelled), check.Equals, 1)
}
