package standalone

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/hang"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// hangingFS is the disk, but for the calls that it holds while it hangs.
type hangingFS struct {
	runner.Disk
	back atomic.Pointer[chan struct{}]
}

func (h *hangingFS) hang() (end func()) {
	back := make(chan struct{})
	h.back.Store(&back)
	return sync.OnceFunc(func() { close(back) })
}

func (h *hangingFS) wait() {
	if back := h.back.Load(); back != nil {
		<-*back
	}
}

func (h *hangingFS) ReadDir(path string) ([]fs.DirEntry, error) {
	h.wait()
	return h.Disk.ReadDir(path)
}
func (h *hangingFS) ReadFile(path string) ([]byte, error) { h.wait(); return h.Disk.ReadFile(path) }
func (h *hangingFS) MakeDir(path string) error            { h.wait(); return h.Disk.MakeDir(path) }
func (h *hangingFS) Remove(path string) error             { h.wait(); return h.Disk.Remove(path) }

func (h *hangingFS) WriteFile(path string, data []byte, sync bool) error {
	h.wait()
	return h.Disk.WriteFile(path, data, sync)
}

func (*Suite) TestAHungSharedDirectoryStopsOnlyWhatNeedsIt(c *check.C) {
	files := &hangingFS{}
	withStore(c, Options{FS: files, Retention: 10 * time.Second}, func(f *fixture) {
		ids := f.addAll(task.Request{}, task.Request{}, task.Request{})
		f.run(ids[0], runner.Result{})
		f.take(ids[1])
		f.claim(ids[1])
		end := files.hang()
		defer end()
		f.ok(f.claimed[ids[1]].Finish(runner.Result{}))
		time.Sleep(time.Minute + time.Millisecond)

		began := time.Now()
		progress, err := f.View(scripted{}).Progress(ctx, task.Selection{}, "")
		f.ok(err)
		c.Assert(progress.Problems, check.HasLen, 1)
		c.Check(progress.Problems[0].Sentence, check.Matches, "The shared directory .* does not answer.*")
		f.cancel(f.add(task.Request{}))
		_, lockErr := f.Upstream().Lock(ctx, dispatch.Container{ID: ids[2]})
		source, err := f.Source(ctx, ids[1], task.Output{})
		f.ok(err)
		f.is(errors.Is(lockErr, hang.ErrHung), errors.Is(source.Copy(ctx, io.Discard), hang.ErrHung))(true, true)
		f.is(f.states(ids[1:]...), time.Since(began) <= time.Second)([]task.State{task.Submitted, task.Queued}, true)

		end()
		time.Sleep(3 * time.Second)
		_, err = os.Stat(f.shared.Task(ids[0]))
		f.is(len(f.Problems()), f.task(ids[1]).State, errors.Is(err, fs.ErrNotExist))(0, task.Succeeded, true)
	})
}

func (*Suite) TestAHungSharedDirectoryDelaysNoStop(c *check.C) {
	for _, hungFor := range []time.Duration{time.Second, time.Minute} {
		files := &hangingFS{}
		withStore(c, Options{FS: files}, func(f *fixture) {
			defer files.hang()()
			time.Sleep(hungFor)
			began := time.Now()
			f.stop()
			f.is(time.Since(began) <= 2*time.Second)(true)
			c.Check(second(Open(f.options)), check.ErrorMatches, ".*queue.mark: the file system does not answer")
		})
	}
}

func (*Suite) TestWhatIsPurgedIsPutBackOrNoJobIsSent(c *check.C) {
	var broken atomic.Bool
	mend := func() error {
		if broken.Load() {
			return errors.New("no room for the runner")
		}
		return nil
	}
	withStore(c, Options{Mend: mend}, func(f *fixture) {
		id := f.add(task.Request{})
		f.ok(os.RemoveAll(f.shared.Path))
		broken.Store(true)
		c.Check(second(f.Upstream().Lock(ctx, dispatch.Container{ID: id})), check.ErrorMatches, ".*no room for the runner")
		time.Sleep(2 * time.Second)
		c.Check(f.Problems(), check.HasLen, 1)
		broken.Store(false)
		time.Sleep(2 * time.Second)
		f.run(id, runner.Result{})
		f.is(len(f.Problems()), second(os.Stat(filepath.Join(f.shared.Path, markFile))), f.task(id).State)(0, nil, task.Succeeded)
	})
}

func (*Suite) TestRetentionHidesNoFailureFromAWait(c *check.C) {
	const retention = 10 * time.Second
	for name, selection := range map[string]func(ids []string) task.Selection{
		"tag": func([]string) task.Selection { return task.Selection{Tags: []string{"t"}} },
		"all": func([]string) task.Selection { return task.Selection{} },
		"ids": func(ids []string) task.Selection { return task.Selection{IDs: ids} },
	} {
		withStore(c, Options{Retention: retention}, func(f *fixture) {
			tagged := task.Request{Tags: []string{"t"}}
			ids := []string{f.add(tagged), f.add(tagged), f.add(tagged)}
			f.run(ids[0], runner.Result{ExitCode: 1})
			f.run(ids[1], runner.Result{})
			var wg sync.WaitGroup
			wg.Go(func() {
				time.Sleep(5 * time.Minute)
				f.run(ids[2], runner.Result{})
			})
			waiting, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			var p task.Progress
			var err error
			for err == nil && (p.Version == "" || !p.Done()) {
				p, err = f.View(scripted{}).Progress(waiting, selection(ids), p.Version)
			}
			wg.Wait()
			f.is(name, p.Counts[task.Failed], err)(name, 1, nil)
			time.Sleep(waiterMemory + retention)
			f.is(f.rows("tasks"))(0)
		})
	}
}

func (*Suite) TestAFailureOutlastsTheRestOfItsBatch(c *check.C) {
	withStore(c, Options{Retention: 10 * time.Second}, func(f *fixture) {
		ids := f.addAll(task.Request{}, task.Request{})
		f.run(ids[0], runner.Result{ExitCode: 1})
		time.Sleep(time.Minute)
		f.run(ids[1], runner.Result{})
		time.Sleep(9 * time.Second)
		f.is(f.listed(task.Filter{}))(ids)
		time.Sleep(5 * time.Second)
		f.is(f.rows("tasks"))(0)
	})
}
