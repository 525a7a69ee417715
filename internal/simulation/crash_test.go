package simulation

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing/synctest"
	"time"
)

// orphanLife is how long a bsub goes on once its dispatcher has crashed. The
// promises assume that its job shows within the settle time.
const orphanLife = 15 * time.Second

// crash ends the dispatcher as kill -9 does. Unlike stop it closes nothing: a
// bsub under way goes on, and the store's files stay as they were at that instant.
func (w *world) crash() {
	if w.dispatcher == nil {
		return
	}
	synctest.Wait()
	restore := func() {}
	if s, ok := w.site.(*builtInSite); ok {
		restore = keepFiles(s.dir)
	}
	w.crashing.Store(true)
	w.stop()
	w.crashing.Store(false)
	restore()
}

// keepFiles returns a func that makes the files of a directory what they are now.
func keepFiles(dir string) (restore func()) {
	kept := map[string][]byte{}
	entries, err := os.ReadDir(dir)
	must(err)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.Type().IsRegular() {
			kept[path], err = os.ReadFile(path)
			must(err)
		}
	}
	return func() {
		for path, data := range kept {
			must(os.WriteFile(path, data, 0o600))
		}
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// runOutlivingCrash gives a command to the cluster. It returns when ctx ends,
// but a bsub whose dispatcher has crashed is left to go on.
func (w *world) runOutlivingCrash(ctx context.Context, argv, env []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	run := w.cluster.Runner("root")
	if !slices.Contains(argv, "bsub") {
		return run(ctx, argv, env, stdin, stdout, stderr)
	}
	var exit int
	var err error
	var out, errOut bytes.Buffer
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		exit, err = run(life, argv, env, stdin, &out, &errOut)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		if w.crashing.Load() {
			time.AfterFunc(orphanLife, func() { end(nil) })
			return -1, ctx.Err()
		}
	}
	end(context.Cause(ctx))
	<-done
	_, _ = out.WriteTo(stdout)
	_, _ = errOut.WriteTo(stderr)
	return exit, err
}
