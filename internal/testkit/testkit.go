// Package testkit is what tests share: a fake clock's bubble, waiting on a
// condition, running cases side by side, watching a service's process, and asking
// its HTTP port.
package testkit

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"gopkg.in/check.v1"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = 3 * time.Minute

// A condition that is slow to try, as one that runs a program is, gets a longer
// pause, so that trying it leaves the processor to what it waits for.
const (
	shortestPause, longestPause = 20 * time.Millisecond, 250 * time.Millisecond
	pausePerTry                 = 5
)

// Eventually waits until holds returns true, or else ends the test.
func Eventually(c *check.C, what string, holds func() bool) {
	deadline := time.Now().Add(Patience)
	for began := time.Now(); !holds(); began = time.Now() {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(min(max(pausePerTry*time.Since(began), shortestPause), longestPause))
	}
}

// Has checks that each pattern is found in text. ^ and $ match at lines.
func Has(c *check.C, text string, patterns ...string) {
	missing := slices.DeleteFunc(slices.Clone(patterns), func(p string) bool { return regexp.MustCompile("(?m)" + p).MatchString(text) })
	if len(missing) > 0 {
		c.Errorf("no %#q in:\n%s", missing, text)
	}
}

// Get asks for a URL, with a bearer token unless that is empty.
func Get(c *check.C, url, token string) (status int, body string) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	c.Assert(err, check.IsNil)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	req.Close = true
	resp, err := (&http.Client{Timeout: Patience}).Do(req)
	c.Assert(err, check.IsNil)
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	c.Assert(err, check.IsNil)
	return resp.StatusCode, string(data)
}

// Service is a process that logs to standard error.
type Service struct {
	cmd     *exec.Cmd
	logFile string
}

// Start starts cmd. The caller must Kill it in the end.
func Start(c *check.C, cmd *exec.Cmd) *Service {
	s := &Service{cmd, filepath.Join(c.MkDir(), "log")}
	log, err := os.Create(s.logFile)
	c.Assert(err, check.IsNil)
	defer func() { _ = log.Close() }()
	cmd.Stderr = log
	c.Assert(cmd.Start(), check.IsNil)
	return s
}

// Log returns all that it has logged so far.
func (s *Service) Log() string {
	data, _ := os.ReadFile(s.logFile)
	return string(data)
}

// AwaitLog returns the last group of the pattern's first match.
func (s *Service) AwaitLog(c *check.C, pattern string) string {
	var match []string
	Eventually(c, "the log says "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(s.Log())
		return match != nil
	})
	return match[len(match)-1]
}

// Address returns the HOST:PORT that it listens on, from a log in JSON.
func (s *Service) Address(c *check.C) string { return s.AwaitLog(c, `"Listen":"([^"]+)"`) }

// Signal sends it a signal.
func (s *Service) Signal(c *check.C, signal syscall.Signal) {
	c.Assert(s.cmd.Process.Signal(signal), check.IsNil)
}

// Stop sends SIGTERM, and waits for exit status 0.
func (s *Service) Stop(c *check.C) {
	s.Signal(c, syscall.SIGTERM)
	defer time.AfterFunc(Patience, func() { _ = s.cmd.Process.Kill() }).Stop()
	c.Assert(s.cmd.Wait(), check.IsNil)
}

// Kill sends SIGKILL and waits, unless it has ended already.
func (s *Service) Kill() { _, _ = s.cmd.Process.Kill(), s.cmd.Wait() }
