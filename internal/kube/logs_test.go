package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing/iotest"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var logStart = time.Unix(1e9, 0).UTC()

// at stamps a line as a node does, so many seconds after the command's start.
func at(seconds float64, text string) string {
	return logStart.Add(time.Duration(seconds*1e9)).Format("2006-01-02T15:04:05.000000000Z07:00 ") + text
}

func newLogFile(c *check.C) *logFile {
	dir := c.MkDir()
	return &logFile{stdout: filepath.Join(dir, "task", "out"), stderr: filepath.Join(dir, "task", "err"), started: logStart}
}

func contents(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func (*ClassifySuite) TestReadingsOfALogAreJoined(c *check.C) {
	a, b, d, long := at(0, "a\n"), at(10, "b\n"), at(20, "d\n"), strings.Repeat("x", 50000)
	for name, tc := range map[string]struct {
		readings []string
		doubt    bool
		want     string
		gap      bool
	}{
		"repeated":                      {readings: []string{a, a + b, a + b, a + b + d}, want: "a\nb\nd\n"},
		"any bytes, no last newline":    {readings: []string{a + at(1, "\n") + at(2, " \xff\x00\r")}, want: "a\n\n \xff\x00\r"},
		"equal stamps":                  {readings: []string{a + a, a + a + a + b}, want: "a\na\na\nb\n"},
		"stamps out of order":           {readings: []string{a + at(10.5, "c\n") + b, a + at(10.5, "c\n") + b + d}, want: "a\nc\nb\nd\n"},
		"rotated while it was read":     {readings: []string{a + b, b + d}, doubt: true, want: "a\nb\nd\n"},
		"rotated between readings":      {readings: []string{a, d, d}, want: "a\nd\n", gap: true},
		"rotated amid a long line":      {readings: []string{at(0, long+long+"!\n"), at(10, long+"!\n") + d}, want: long + long + "!\nd\n"},
		"the same line after a gap":     {readings: []string{a, at(10, "a\n")}, want: "a\na\n", gap: true},
		"the clock was set back":        {readings: []string{d, a}, want: "d\n", gap: true},
		"first read late, from its top": {readings: []string{a + b}, doubt: true, want: "a\nb\n"},
		"first read late, top unknown":  {readings: []string{b}, doubt: true, want: "b\n", gap: true},
		"first read in time":            {readings: []string{b}, want: "b\n"},
	} {
		l := newLogFile(c)
		for _, reading := range tc.readings {
			l.doubt = tc.doubt
			c.Check(l.absorb(strings.NewReader(reading)), check.IsNil)
		}
		c.Check(contents(l.stdout) == tc.want, check.Equals, true, check.Commentf("%s: %.80q", name, contents(l.stdout)))
		c.Check(strings.Count(contents(l.stderr), noteGap) == 1, check.Equals, tc.gap, check.Commentf(name))
	}
}

func (*ClassifySuite) TestALogThatIsCutAnywhereIsCompleted(c *check.C) {
	log := at(0, "one\n") + at(0, "two\n") + at(1, "three\n")
	for cut := range len(log) {
		l := newLogFile(c)
		c.Check(l.absorb(io.MultiReader(strings.NewReader(log[:cut]), iotest.ErrReader(io.ErrUnexpectedEOF))), check.NotNil)
		c.Check(l.absorb(strings.NewReader(log)), check.IsNil)
		c.Check(contents(l.stdout)+contents(l.stderr), check.Equals, "one\ntwo\nthree\n", check.Commentf("cut at %d", cut))
	}
}

func (*ClassifySuite) TestALogPastTheLimitSaysSo(c *check.C) {
	l := newLogFile(c)
	c.Check(l.absorb(strings.NewReader(at(0, strings.Repeat("x", int(maxOutput)+1)))), check.ErrorMatches, errLogFull.Error())
	c.Check([]any{int64(len(contents(l.stdout))), contents(l.stderr)}, check.DeepEquals, []any{maxOutput, program + ": " + noteFull + "\n"})
}

func (s *BackendSuite) TestALogIsFollowedThroughACutAndARotation(c *check.C) {
	b, l := s.watching(Options{}), newLogFile(c)
	var readings atomic.Int32
	ends := make(chan struct{})
	s.on("GET log", func(w http.ResponseWriter, r *http.Request) bool {
		switch readings.Add(1) {
		case 1:
			fmt.Fprint(w, at(0, "one\n"), "failed to create fsnotify watcher: too many open files")
		case 2:
			fmt.Fprint(w, at(0, "one\n"), at(1, "two\n"))
			w.(http.Flusher).Flush()
			select {
			case <-ends:
			case <-r.Context().Done():
			}
			fallthrough
		default:
			fmt.Fprint(w, at(2, "three\n"))
		}
		return true
	})
	following, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.FollowLogs(following, func(string) (string, string, bool) { return l.stdout, l.stderr, true })
	}()
	s.stops = append(s.stops, func() { cancel(); <-done })

	job := submit(c, b, "a", dispatch.Spec{})
	eventually(c, "output while it runs", func() bool { return contents(l.stdout) == "one\ntwo\n" })
	s.do(func() { s.exit(s.pod(job.ID), 0) })
	job = listed(c, b, job, queue.Ended)
	close(ends)
	for range 2 {
		c.Check(b.KeepLog(ctx, job, l.stdout, l.stderr), check.IsNil)
		c.Check(contents(l.stdout)+contents(l.stderr), check.Equals, "one\ntwo\nthree\n")
	}
}

func (s *BackendSuite) TestALogThatCannotBeHad(c *check.C) {
	job := submit(c, s.open(Options{}), "a", dispatch.Spec{Command: []string{"exit 0"}})
	s.do(func() { s.pod(job.ID).Status.ContainerStatuses[0].State.Terminated.StartedAt.Time = logStart })
	for _, answer := range []func(http.ResponseWriter, *http.Request) bool{
		refusing(http.StatusBadRequest, "container is terminated"),
		func(w http.ResponseWriter, _ *http.Request) bool {
			fmt.Fprint(w, "unable to retrieve container logs for containerd://9299")
			return true
		},
	} {
		l := newLogFile(c)
		s.on("GET log", answer)
		c.Check(s.open(Options{}).KeepLog(ctx, job, l.stdout, l.stderr), check.IsNil)
		c.Check(contents(l.stdout)+contents(l.stderr), check.Equals, program+": "+noteGap+"\n")
	}
	l := newLogFile(c)
	s.on("GET log", refusing(http.StatusInternalServerError, "no route to the node"))
	c.Check(s.open(Options{}).KeepLog(ctx, job, l.stdout, l.stderr), check.ErrorMatches, "cannot read the log .*: no route to the node")
}
