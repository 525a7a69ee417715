package service

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// The service as a whole is tested through its command line, in internal/cli.
func Test(t *testing.T) { rootT = t; check.TestingT(t) }

var rootT *testing.T

type Suite struct{ dir string }

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpTest(c *check.C) { s.dir = c.MkDir() }

func (s *Suite) write(c *check.C, name, text string) string {
	path := filepath.Join(s.dir, name)
	c.Assert(os.WriteFile(path, []byte(text), 0o600), check.IsNil)
	return path
}

func parse(c *check.C, text string) *config.Config {
	cfg, err := config.Parse("f.yml", []byte(text))
	c.Assert(err, check.IsNil)
	return cfg
}

func (*Suite) TestNeedRestart(c *check.C) {
	for _, test := range []struct{ old, fresh, want string }{
		{"", "{Limits: {Jobs: 1}, Log: {Level: debug}, LSF: {ExtraBsubArguments: [a]}}", ""},
		{"", "{PollInterval: 1s, Log: {Format: json}, LSF: {SudoUser: u}}", "PollInterval Log LSF"},
		{"Clusters: {zzzzz: {}}", "Clusters: {zzzzz: {Users: {}, Containers: {LSF: {BsubArgumentsList: [a]}}}}", ""},
		{"Clusters: {zzzzz: {}}", "Clusters: {zzzzz: {InstanceTypes: {a: {}}}}", "InstanceTypes"},
	} {
		c.Check(strings.Join(needRestart(parse(c, test.old), parse(c, test.fresh)), " "), check.Equals, test.want)
	}
}

func (s *Suite) TestPipeIsNotReloaded(c *check.C) {
	pipe := filepath.Join(s.dir, "pipe")
	c.Assert(syscall.Mkfifo(pipe, 0o600), check.IsNil)
	for _, file := range []string{"-", pipe} {
		c.Check((&service{opts: Options{File: file}}).reload(), check.ErrorMatches, ".* cannot be read again")
	}
}

func (*Suite) TestStatusLine(c *check.C) {
	c.Check(statusLine(dispatch.Status{Standby: true}), check.Matches, "Standby.*")
	c.Check(statusLine(dispatch.Status{
		Paused:   true,
		Counts:   []dispatch.Count{{State: dispatch.Queued, Count: 2}, {State: dispatch.Queued, Count: 3}, {State: dispatch.Running, Count: 1}},
		Problems: []dispatch.Explanation{{Sentence: "LSF is down.", Quote: "no\nMAINPID=1"}},
	}), check.Equals, `Paused. 1 running, 0 locked, 5 queued. LSF is down. ("no MAINPID=1")`)
}

func (*Suite) TestLogFormats(c *check.C) {
	for format, want := range map[string]string{
		"json":  `{"ClusterID":"zzzzz","PID":\d+,"level":"warning","msg":"a\\nb","time":"[^"]+\.\d{9}[^"]+"}\n`,
		"text":  `time="[^"]+" level=warning msg="a\\nb" ClusterID=zzzzz PID=\d+\n`,
		"plain": `level=warning msg="a\\nb" ClusterID=zzzzz PID=\d+\n`,
	} {
		var out strings.Builder
		log := newLogger(parse(c, "Clusters: {zzzzz: {SystemLogs: {LogLevel: warn, Format: "+format+"}}}"), &out)
		log.Info("too quiet")
		log.Warn("a\nb")
		c.Check(out.String(), check.Matches, want)
	}
}

func (s *Suite) TestTheLogFileIsBounded(c *check.C) {
	log := logFile{filepath.Join(s.dir, LogName), 4}
	for _, line := range []string{"1\n", "2\n", "3\n", "4\n", "5\n"} {
		_, err := log.Write([]byte(line))
		c.Assert(err, check.IsNil)
	}
	for path, want := range map[string]string{log.path: "5\n", log.path + ".old": "3\n4\n"} {
		data, _ := os.ReadFile(path)
		c.Check(string(data), check.Equals, want)
	}
}

func (s *Suite) TestPauseThatCannotBeRecordedChangesNothing(c *check.C) {
	p := &pause{file: filepath.Join(s.write(c, "not-a-directory", ""), "paused"), apply: func(bool) { c.Error("applied") }}
	c.Check(p.set(true), check.ErrorMatches, "cannot record the change: .*; set StateDir.*")
}

func (s *Suite) TestFileLock(c *check.C) {
	lock := FileLock{Path: filepath.Join(s.dir, "new", "lock"), period: time.Second, log: &logrus.Logger{Out: io.Discard}}
	testkit.InBubble(rootT, func(context.Context) {
		var holders sync.WaitGroup
		var working [2]atomic.Bool
		var terms atomic.Int32
		start := func(i int) context.CancelFunc {
			ctx, stop := context.WithCancel(context.Background())
			holders.Go(func() {
				c.Check(lock.Hold(ctx, func(ctx context.Context) error {
					terms.Add(1)
					working[i].Store(true)
					<-ctx.Done()
					working[i].Store(false)
					return nil
				}), check.IsNil)
			})
			return stop
		}
		expect := func(first, second bool, wantTerms int32) {
			time.Sleep(time.Minute)
			synctest.Wait()
			c.Check([]any{working[0].Load(), working[1].Load(), terms.Load()}, check.DeepEquals, []any{first, second, wantTerms})
			free, err := lock.Try(context.Background())
			c.Check(err, check.IsNil)
			c.Check(free, check.Equals, !first && !second)
		}
		stopFirst := start(0)
		expect(true, false, 1)
		stopSecond := start(1)
		expect(true, false, 1)
		stopFirst()
		expect(false, true, 2)
		c.Check(os.Remove(lock.Path), check.IsNil)
		expect(false, true, 3)
		stopSecond()
		expect(false, false, 3)
		holders.Wait()
	})
}

func (s *Suite) TestRunnerCopies(c *check.C) {
	dir := filepath.Join(s.dir, "runners")
	release := func(content string, daysAgo int) string {
		path, err := publish(s.write(c, "program", content), dir)
		c.Assert(err, check.IsNil)
		data, err := os.ReadFile(path)
		c.Assert(err, check.IsNil)
		c.Check(string(data), check.Equals, content)
		c.Assert(os.Chtimes(path, time.Time{}, time.Now().AddDate(0, 0, -daysAgo)), check.IsNil)
		return path
	}
	release("replaced long ago", 300)
	old, current := release("replaced today", 200), release("current", 0)
	c.Check(release("current", 0), check.Equals, current)
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	c.Assert(err, check.IsNil)
	c.Check(left, check.DeepEquals, []string{min(old, current), max(old, current)})

	c.Assert(os.Chmod(dir, 0o777), check.IsNil)
	_, err = publish(current, dir)
	c.Check(err, check.ErrorMatches, "others can write to .*")
}
