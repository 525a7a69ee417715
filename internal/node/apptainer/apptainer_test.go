package apptainer

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gopkg.in/check.v1"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

const source = "docker://example.org/tools/debian:12"

// crowd has n tasks get one image at once, and returns how many pulled it, how
// many failed, and how long it all took. It is given each pull's number.
func crowd(c *check.C, dir string, n int, pull func(number int32) error) (pulls, failures int32, took time.Duration) {
	var pulled, failed atomic.Int32
	cache := Cache{Dir: dir, Tell: func(string) {}, Pull: func(_ context.Context, file, source string) error {
		return errors.Join(os.WriteFile(file, []byte("half"), 0o600), pull(pulled.Add(1)), os.WriteFile(file, []byte(source), 0o600))
	}}
	synctest.Test(rootT, func(t *testing.T) {
		began := time.Now()
		var wg sync.WaitGroup
		for range n {
			wg.Go(func() {
				if file, err := cache.Get(t.Context(), source); err != nil {
					failed.Add(1)
				} else {
					data, _ := os.ReadFile(file)
					c.Check(string(data), check.Equals, source)
				}
			})
		}
		wg.Wait()
		took = time.Since(began)
	})
	entries, err := os.ReadDir(dir)
	c.Check(err, check.IsNil)
	c.Check(entries, check.HasLen, 2) // The image, and the record of its use.
	return pulled.Load(), failed.Load(), took
}

func slowly(int32) error {
	time.Sleep(2 * silence)
	return nil
}

func (*Suite) TestAHundredPullOnce(c *check.C) {
	dir := c.MkDir()
	pulls, failures, _ := crowd(c, dir, 100, slowly)
	c.Check([]int32{pulls, failures}, check.DeepEquals, []int32{1, 0})
	pulls, _, took := crowd(c, dir, 1, slowly)
	c.Check([]any{pulls, took}, check.DeepEquals, []any{int32(0), time.Duration(0)})
}

func (*Suite) TestAFailedPullFailsOneTask(c *check.C) {
	pulls, failures, _ := crowd(c, c.MkDir(), 10, func(number int32) error {
		if time.Sleep(lookPause); number == 1 {
			return errors.New("refused")
		}
		return nil
	})
	c.Check([]int32{pulls, failures}, check.DeepEquals, []int32{2, 1})
}

func (*Suite) TestOneTakesOverFromTheDead(c *check.C) {
	dir := c.MkDir()
	crowd(c, dir, 1, slowly)
	files, err := filepath.Glob(dir + "/debian_12-*.sif")
	c.Assert(err, check.IsNil)
	c.Assert(files, check.HasLen, 1)
	c.Assert(errors.Join(os.Remove(files[0]), os.Mkdir(files[0]+".lock.1", 0o700)), check.IsNil)

	pulls, failures, took := crowd(c, dir, 20, slowly)
	c.Check([]int32{pulls, failures}, check.DeepEquals, []int32{1, 0})
	c.Check(took.Truncate(silence), check.Equals, 3*silence)
}

func (*Suite) TestSource(c *check.C) {
	for image, want := range map[string]string{
		"ubuntu": "docker://ubuntu", "host:5000/a/b@sha256:00": "docker://host:5000/a/b@sha256:00", "oras://host/a:1": "oras://host/a:1",
		"docker-archive:/a.tar": "docker://docker-archive:/a.tar", "": "", "-x": "", "a\nb": "", "instance://a": "",
		"ubuntu:24.04@sha256:00": "docker://ubuntu:24.04@sha256:00", "docker://me:secret@host/a": "", "me:secret@host/a": "",
	} {
		got, err := Source(image)
		c.Check([]any{got, err != nil}, check.DeepEquals, []any{want, want == ""})
	}
}

func (*Suite) TestFind(c *check.C) {
	dir := c.MkDir()
	c.Assert(os.WriteFile(dir+"/tool", nil, 0o700), check.IsNil)
	for name, path := range map[string]string{"tool": "PATH=/nowhere:" + dir, dir + "/tool": "PATH=/nowhere"} {
		found, err := Find(name, []string{path})
		c.Check(err, check.IsNil)
		c.Check(found, check.DeepEquals, Runtime{Program: dir + "/tool", Environ: []string{path, path + ":" + dir}})
	}
	_, err := Find("no-such-tool", nil)
	c.Check(err, check.ErrorMatches, "cannot find no-such-tool on this host; .*Standalone.Apptainer.Program.*")
}

func (*Suite) TestExec(c *check.C) {
	command, environ := Runtime{Program: "p", Arguments: []string{"--userns"}, Environ: []string{"X=1"}}.Exec(Container{
		Image: "/i.sif", Command: []string{"--help"}, Env: []string{"SECRET=$s", "HOME=/h"}, GPUs: true,
		Mounts: []Mount{{Source: `/a,"b`, Target: "/c:d", ReadOnly: true}},
	})
	c.Check(command, check.DeepEquals, []string{
		"p", "--silent", "exec", "--cleanenv", "--no-eval", "--nv", "--mount", `type=bind,"source=/a,""b","destination=/c:d",ro`,
		"--no-mount", "home", "--home", "/h", "--userns", "/i.sif", "--help",
	})
	c.Check(environ, check.DeepEquals, []string{"X=1", "APPTAINERENV_SECRET=$s", "SINGULARITYENV_SECRET=$s"})
}
