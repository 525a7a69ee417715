package standalone

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/hostsize"
	"github.com/lsf-dispatch/lsf-dispatch/internal/jobenv"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// SpecOf returns the spec that a back end which runs commands itself would get
// for a request.
func SpecOf(r task.Request) dispatch.Spec {
	return dispatch.Spec{
		Size: r.Size(), PerHost: r.HostShare(), Arguments: bsubargs.Words(r.Bsub()...),
		Name: r.FullName(), RunTime: r.TimeLimit.Duration(), Queue: r.Queue, Supervisor: r.Supervisor, Preemptible: r.Preemptible,
		Image: r.Image, Dir: string(r.Dir), Command: r.Command, Env: r.Env,
	}
}

// asked returns the request with the memory and time that it now asks for.
func (r *record) asked() task.Request { return r.request.Raised(r.Memory, r.TimeLimit) }

// spec is for the next attempt of a task that is not held, else for the present one.
func (s *Store) spec(t *tx, r *record) (dispatch.Spec, error) {
	ref := r.ref()
	if !held(r.state) {
		ref.Attempt++
	}
	return s.opts.Launcher.describe(s, t, r, ref, s.fitted(SpecOf(r.asked())))
}

// fitted adds to a spec whether any declared host can hold it.
func (s *Store) fitted(spec dispatch.Spec) dispatch.Spec {
	need := cmp.Or(spec.PerHost, spec.Size)
	spec.Fits = slices.ContainsFunc(s.opts.Hosts, func(host dispatch.Size) bool { return fits(need, host) })
	if !spec.Fits && len(s.opts.Hosts) > 0 {
		largest := slices.MaxFunc(s.opts.Hosts, func(a, b dispatch.Size) int {
			return cmp.Or(cmp.Compare(a.Memory, b.Memory), cmp.Compare(a.CPUs, b.CPUs))
		})
		spec.Unrunnable = fmt.Sprintf("it asks for %s, which no declared host has; the largest has %s",
			task.Describe(need), task.Describe(largest))
	}
	return spec
}

// fits gives a declared host the benefit of any doubt.
func fits(need, host dispatch.Size) bool {
	host.Scratch = cmp.Or(host.Scratch, dispatch.Unknown)
	return hostsize.On(hostsize.Size(need), hostsize.Size(host)) != hostsize.TooSmall
}

// inputs returns an order with only the task's own environment and document.
func (t *tx) inputs(seq int64) (runner.Order, error) {
	var o runner.Order
	var own task.Strings
	err := t.scanRow(`SELECT common_env, coalesce(inputs.env, '[]'), document
		FROM tasks JOIN batches ON batches.id = batch LEFT JOIN inputs USING (seq) WHERE seq = ?`,
		[]any{seq}, fromJSON{&o.Env}, fromJSON{&own}, (*[]byte)(&o.Document))
	o.Env = slices.Concat(o.Env, own)
	return o, err
}

// order is for the task's next attempt.
func (t *tx) order(r *record) (runner.Order, error) {
	o, err := t.inputs(r.seq)
	if err != nil {
		return o, err
	}
	o.Ref = runner.Ref{Task: r.id, Attempt: len(r.Attempts) + 1}
	o.Command, o.Dir, o.Image, o.Size = r.request.Command, r.request.Dir, r.request.Image, SpecOf(r.asked()).Size
	o.Name, o.Index, o.Files = r.request.FullName(), r.request.Index, r.request.Files
	batch, err := t.sharedBy(r.batch)
	o.Captured, o.Common = batch.captured, batch.Common
	return o, err
}

// batchShare is what the tasks of a batch share.
type batchShare struct {
	batch    int64
	captured task.Strings
	task.Common
}

// sharedBy remembers its last answer, since tasks are mostly read batch by batch.
func (t *tx) sharedBy(batch int64) (batchShare, error) {
	if t.lastShare.batch != batch {
		share := batchShare{batch: batch}
		if err := t.scanRow(`SELECT env, common FROM batches WHERE id = ?`, []any{batch}, fromJSON{&share.captured}, fromJSON{&share.Common}); err != nil {
			return share, err
		}
		t.lastShare = share
	}
	return t.lastShare, nil
}

// submitterEnv returns the variables for bsub: those that submit had and, of the
// ones that the task names, only LSF's own.
func (t *tx) submitterEnv(r *record) ([]string, error) {
	batch, err := t.sharedBy(r.batch)
	if err != nil || len(batch.captured) == 0 {
		return nil, err
	}
	named, err := t.inputs(r.seq)
	return append(slices.Clip(batch.captured), jobenv.OfLSF(named.Env)...), err
}
