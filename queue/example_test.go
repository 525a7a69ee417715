package queue_test

import (
	"context"
	"fmt"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// oneJob is a Source. Package lsf has a real one.
type oneJob struct{ queue.Job }

func (s *oneJob) List(context.Context) ([]queue.Job, error) { return []queue.Job{s.Job}, nil }

func (s *oneJob) Inspect(context.Context, []queue.Job) ([]queue.Job, error) { return nil, nil }

func ExampleCache() {
	source := &oneJob{queue.Job{ID: "7", Container: "align-1"}}
	cache := queue.NewCache(queue.Options{Source: source})
	for _, source.Phase = range []queue.Phase{queue.Pending, queue.Pending, queue.Running} {
		changes, err := cache.Refresh(context.Background(), nil)
		if err != nil {
			fmt.Println(err) // The last snapshot still stands.
		}
		fmt.Println(len(changes), "changed;", cache.Snapshot().Of("align-1")[0].Phase)
	}
	// Output:
	// 1 changed; pending
	// 0 changed; pending
	// 1 changed; running
}

func ExampleJob_With() {
	plain := queue.Job{ID: "7", Phase: queue.Pending, Wait: queue.WaitHeld}
	helpful := plain.With(queue.Details{Help: "Ask its owner to resume it."})
	fmt.Printf("%q\n%q\n", plain.Details().Help, helpful.Details().Help)
	// Output:
	// ""
	// "Ask its owner to resume it."
}
