package dispatch_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// oneItem is the least that an Upstream can be: a queue of one container.
type oneItem struct {
	mu    sync.Mutex
	state dispatch.State
	ended chan dispatch.Outcome
}

// move sets the container's state, unless that is empty, and returns it.
func (u *oneItem) move(state dispatch.State) (dispatch.Container, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if state != "" {
		u.state = state
	}
	return dispatch.Container{ID: "item-1", State: u.state, Priority: 1}, nil
}

func (u *oneItem) Owns(id string) bool { return strings.HasPrefix(id, "item-") }

func (u *oneItem) Get(context.Context, []string) ([]dispatch.Container, error) {
	c, err := u.move("")
	return []dispatch.Container{c}, err
}

func (u *oneItem) Changes(ctx context.Context, _ bool) ([]dispatch.Container, error) {
	return u.Get(ctx, nil)
}

func (u *oneItem) Queue(context.Context, dispatch.Container, int) (page dispatch.Page, err error) {
	if c, _ := u.move(""); c.State == dispatch.Queued {
		page = dispatch.Page{Containers: []dispatch.Container{c}, Total: 1}
	}
	return page, nil
}

func (u *oneItem) Load(context.Context, []dispatch.Container) (map[string]dispatch.Spec, error) {
	return map[string]dispatch.Spec{"item-1": {Size: dispatch.Size{CPUs: 1, Memory: 1 << 40}, Command: []string{"assemble"}}}, nil
}

func (u *oneItem) Lock(context.Context, dispatch.Container) (dispatch.Container, error) {
	return u.move(dispatch.Locked)
}

func (u *oneItem) Unlock(context.Context, dispatch.Container, dispatch.Outcome) (dispatch.Container, error) {
	return u.move(dispatch.Queued)
}

func (u *oneItem) Cancel(_ context.Context, _ dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	u.ended <- why
	return u.move(dispatch.Cancelled)
}

func (u *oneItem) Finish(ctx context.Context, c dispatch.Container, how dispatch.Outcome) (dispatch.Container, error) {
	return u.Cancel(ctx, c, how)
}

func (u *oneItem) Note(context.Context, dispatch.Container, dispatch.Explanation) error { return nil }

// A dispatcher runs an upstream of your own on LSF, here a simulated one. Leave
// out the Runner to use the real commands.
func ExampleDispatcher() {
	cluster := fakelsf.New(fakelsf.Options{})
	defer cluster.Close()
	backend, err := lsf.New(lsf.Options{User: "me", Runner: cluster.Runner("me")})
	if err != nil {
		panic(err)
	}
	upstream := &oneItem{state: dispatch.Queued, ended: make(chan dispatch.Outcome, 1)}
	d := dispatch.New(dispatch.Options{
		Upstream: upstream, Backend: backend, Scheduler: "LSF", PollInterval: 20 * time.Millisecond, CommandTimeout: time.Minute,
	})

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		fmt.Println((<-upstream.ended).Sentence)
		stop()
	}()
	if err := d.Run(ctx); err != nil {
		panic(err)
	}
	// Output: No known host is big enough: it needs 1 CPU, 1 TiB of memory, and the largest has 16 CPUs, 64 GiB of memory.
}
