package standalone_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/api"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/client"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

var ctx = context.Background()

// must ends a benchmark at an error: must(b)(call()).
func must(b *testing.B) func(any, error) {
	return func(_ any, err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
}

// serve returns a new store that syncs to disk, and a client of its socket.
func serve(b *testing.B) (*standalone.Store, *client.Client) {
	dir := b.TempDir()
	store, err := standalone.Open(standalone.Options{StateDir: dir, Launcher: standalone.ThroughRunner{Command: []string{"run"}}})
	must(b)(nil, err)
	listener, err := store.Listen()
	must(b)(nil, err)
	server := &http.Server{Handler: api.Handler(store.View(dispatch.New(dispatch.Options{Upstream: store.Upstream()})))}
	go func() { _ = server.Serve(listener) }()
	b.Cleanup(func() {
		must(b)(nil, server.Close())
		must(b)(nil, store.Close())
	})
	return store, client.New(client.Options{StateDir: dir})
}

func commands(n int, tag string) task.Batch {
	batch := task.Batch{Dir: "/data/project", Env: os.Environ(), Tasks: make([]task.Request, n)}
	for i := range batch.Tasks {
		line := fmt.Sprintf("bwa mem ref.fa reads%d.fq > out%d.sam", i, i)
		batch.Tasks[i] = task.Request{Command: task.Strings{"sh", "-c", line}, CPUs: 4, Memory: 8 << 30, Tags: []string{tag}}
	}
	return batch
}

func BenchmarkSubmit100000(b *testing.B) {
	_, c := serve(b)
	batch := commands(100_000, "run7")
	for b.Loop() {
		must(b)(c.Submit(ctx, batch))
	}
}

func BenchmarkCancel100000(b *testing.B) {
	store, c := serve(b)
	for b.Loop() {
		b.StopTimer()
		receipt, err := store.Submit(ctx, commands(100_000, "run7"))
		must(b)(nil, err)
		b.StartTimer()
		must(b)(c.Cancel(ctx, task.Selection{Batch: receipt.Batch}))
	}
}

// BenchmarkStored measures what must not grow with the number of tasks: the
// dispatcher's poll while they wait, and a user's calls once they are finished.
func BenchmarkStored(b *testing.B) {
	for _, size := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			store, c := serve(b)
			for range size / 10_000 {
				must(b)(store.Submit(ctx, commands(10_000, "old")))
			}
			b.Run("poll", func(b *testing.B) {
				for b.Loop() {
					must(b)(store.Upstream().Changes(ctx, false))
					must(b)(store.Upstream().Queue(ctx, dispatch.Container{}, 1000))
				}
			})
			must(b)(store.CancelTasks(ctx, task.Selection{All: true}))
			must(b)(store.Submit(ctx, commands(100, "new")))
			old := task.Selection{Tags: []string{"old"}}
			for _, page := range []struct {
				name   string
				filter task.Filter
			}{
				{"newest", task.Filter{Newest: true}},
				{"unfinished", task.Filter{Selection: task.Selection{States: task.Unfinished()}}},
				{"tagged", task.Filter{Selection: old, Newest: true}},
			} {
				b.Run("list-"+page.name, func(b *testing.B) {
					for b.Loop() {
						must(b)(c.List(ctx, page.filter))
					}
				})
			}
			b.Run("count-tagged", func(b *testing.B) {
				for b.Loop() {
					must(b)(c.Progress(ctx, old, ""))
				}
			})
		})
	}
}

// BenchmarkLock has eight callers, as the dispatcher does, who share commits.
func BenchmarkLock(b *testing.B) {
	store, _ := serve(b)
	receipt, err := store.Submit(ctx, commands(b.N, "run7"))
	must(b)(nil, err)
	var next atomic.Int64
	var wg sync.WaitGroup
	b.ResetTimer()
	for range 8 {
		wg.Go(func() {
			for i := next.Add(1) - 1; i < int64(b.N); i = next.Add(1) - 1 {
				if _, err := store.Upstream().Lock(ctx, dispatch.Container{ID: receipt.IDs[i]}); err != nil {
					b.Error(err)
				}
			}
		})
	}
	wg.Wait()
}
