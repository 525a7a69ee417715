package arvadostest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

// behaviorVariable carries a Behavior in the container's environment.
const behaviorVariable = "ARVADOSTEST_BEHAVIOR"

// Behavior directs the stand-in for crunch-run through one container. With the
// zero Behavior it completes at once, with exit code 0.
type Behavior struct {
	// Setup passes while the container is Locked, Work and Save while it is
	// Running, and Cleanup after it has ended. A negative time is for ever.
	Setup, Work, Save, Cleanup time.Duration
	ExitCode                   int
	// RuntimeStatus is a JSON object to write once Running.
	RuntimeStatus string
	// IgnoreSignals is how many signals have no effect. Arvados's has none such.
	IgnoreSignals int
	// Failure strikes on the first FailedAttempts locks, or on all if that is 0.
	Failure        Failure
	FailedAttempts int
}

// Forever is a time that only a signal ends.
const Forever time.Duration = -1

// Failure is a way for crunch-run to fail.
type Failure string

// Each leaves the container in the state given.
const (
	FailStart Failure = "start" // Locked: a bad flag, no container runtime, or a revoked runtime_token.
	FailMount Failure = "mount" // Cancelled: a failed mount or a bad image.
	FailNode  Failure = "node"  // Queued: a broken node.
	FailCrash Failure = "crash" // Running: it dies when the work is done.
	FailSave  Failure = "save"  // Cancelled: the output could not be saved.
)

// crunchRun is one run of the stand-in.
type crunchRun struct {
	Behavior
	node    Failure
	signals <-chan os.Signal
	write   func(change) error
}

// CrunchRun acts on a container as crunch-run does, in memory and past all
// faults. A value on signals, which may be nil, is SIGINT or SIGTERM; the end of
// ctx is SIGKILL. An error stands for exit status 1.
func (s *Server) CrunchRun(ctx context.Context, uuid string, signals <-chan os.Signal) error {
	return s.CrunchRunOn(ctx, "", uuid, signals)
}

// CrunchRunOn is CrunchRun on a node that makes every container fail in some
// way, as one with a broken arv-mount does with FailMount.
func (s *Server) CrunchRunOn(ctx context.Context, node Failure, uuid string, signals <-chan os.Signal) error {
	var found row
	if err := s.write(uuid, func(r *row) error { found = *r; return nil }); err != nil {
		return err
	}
	run := crunchRun{found.behavior, node, signals, func(c change) error { return s.asCrunchRun(uuid, c) }}
	return run.run(ctx, found.Container, s.RootUUID())
}

func (r *crunchRun) run(ctx context.Context, c Container, token string) error {
	if r.FailedAttempts > 0 && c.LockCount > r.FailedAttempts {
		r.Failure = ""
	}
	r.Failure = cmp.Or(r.node, r.Failure)
	switch {
	case c.State != Locked:
		return fmt.Errorf("container %s is %s, not Locked", c.UUID, c.State)
	case c.LockedBy != token:
		return errNotHolder
	case r.Failure == FailStart:
		return errors.New("cannot reach the container runtime")
	}
	switch signalled := r.pass(ctx, r.Setup); {
	case ctx.Err() != nil:
		return ctx.Err()
	case signalled || r.Failure == FailNode:
		return r.end(ctx, Queued, errors.New("cannot start on this node"))
	case r.Failure == FailMount:
		return r.end(ctx, Cancelled, errors.New("cannot mount the inputs"))
	}
	if err := r.write(change{State: Running}); err != nil {
		return err
	}
	return r.work(ctx)
}

func (r *crunchRun) work(ctx context.Context) error {
	if r.RuntimeStatus != "" {
		_ = r.write(change{RuntimeStatus: json.RawMessage(r.RuntimeStatus)}) // A failure here is only logged.
	}
	switch signalled := r.pass(ctx, r.Work); {
	case ctx.Err() != nil:
		return ctx.Err()
	case signalled:
		r.pass(ctx, r.Save)
		return r.end(ctx, Cancelled, errors.New("stopped by a signal"))
	case r.Failure == FailCrash:
		return errors.New("crashed")
	}
	_ = r.write(change{ExitCode: &r.ExitCode}) // The last write fails too, and tells.
	if signalled := r.pass(ctx, r.Save); signalled || r.Failure == FailSave {
		return r.end(ctx, Cancelled, errors.New("cannot save the output"))
	}
	return r.end(ctx, Complete, nil)
}

// end writes the last state, and cleans up while the job is still running.
func (r *crunchRun) end(ctx context.Context, state State, failure error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err := r.write(change{State: state})
	r.pass(ctx, r.Cleanup)
	return cmp.Or(err, failure)
}

// pass lets time pass, and reports whether a signal cut it short.
func (r *crunchRun) pass(ctx context.Context, d time.Duration) bool {
	var over <-chan time.Time
	if d == 0 {
		return false
	} else if d > 0 {
		over = time.After(d)
	}
	for {
		select {
		case <-over:
			return false
		case <-ctx.Done():
			return false
		case <-r.signals:
			if r.IgnoreSignals--; r.IgnoreSignals < 0 {
				return true
			}
		}
	}
}

// Remote is a fake Arvados in another process, as crunch-run reaches it.
type Remote struct {
	Client *http.Client
	// Host is host[:port].
	Host, Token string
	// Node is how the node makes every container fail, if it does.
	Node Failure
}

// CrunchRun is [Server.CrunchRun] over HTTPS.
func (a Remote) CrunchRun(ctx context.Context, uuid string, signals <-chan os.Signal) error {
	var token struct{ UUID string }
	var record struct {
		State       State
		LockCount   int    `json:"lock_count"`
		LockedBy    string `json:"locked_by_uuid"`
		Environment map[string]string
	}
	path := "containers/" + uuid
	if err := a.call(ctx, http.MethodGet, "api_client_authorizations/current", nil, &token); err != nil {
		return err
	}
	if err := a.call(ctx, http.MethodGet, path, nil, &record); err != nil {
		return err
	}
	run := crunchRun{node: a.Node, signals: signals, write: func(c change) error {
		return a.call(ctx, http.MethodPut, path, object{"container": c}, &struct{}{})
	}}
	if err := json.Unmarshal([]byte(cmp.Or(record.Environment[behaviorVariable], "{}")), &run.Behavior); err != nil {
		return fmt.Errorf("cannot read %s: %w", behaviorVariable, err)
	}
	return run.run(ctx, Container{UUID: uuid, State: record.State, LockCount: record.LockCount, LockedBy: record.LockedBy}, token.UUID)
}

// call outlasts an outage of half a minute, as crunch-run's client retries too.
func (a Remote) call(ctx context.Context, method, path string, params object, into any) error {
	for tries := 300; ; tries-- {
		status, body, err := a.send(ctx, method, path, params)
		if err == nil && status == http.StatusOK {
			return json.Unmarshal(body, into)
		}
		lasting := err == nil && status < http.StatusInternalServerError
		if lasting || tries == 0 || sleep(ctx, 100*time.Millisecond) != nil {
			return cmp.Or(err, fmt.Errorf("%s %s: status %d: %s", method, path, status, body))
		}
	}
}

func (a Remote) send(ctx context.Context, method, path string, params object) (int, []byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+a.Host+"/arvados/v1/"+path, bytes.NewReader(marshal(params)))
	if err != nil {
		return 0, nil, err
	}
	req.Header = http.Header{
		"Authorization": {"Bearer " + a.Token}, "Content-Type": {"application/json"}, "User-Agent": {string(CrunchRun)},
	}
	resp, err := a.Client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}
