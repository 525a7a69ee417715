package lsf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var (
	jobLine = lazy.Regexp(`^Job <(\d+)>:? *(.*)`)
	// killTaken means that LSF has sent the signal, or stored it to send.
	killTaken        = words(`is being \w+|operation is in progress`)
	jobOver          = words(`already finished|no matching job|is not found`)
	jobStarted       = words(`already started`)
	permissionDenied = words(`permission denied`)
	notOffered       = words(`not (allowed|supported|permitted)|disabled|only .*administrator`)
)

// Kill runs bkill, on many ids at a time, and returns a result for each job:
// nil if it was signalled or had already ended. It goes by id alone, so the
// jobs must come from a recent listing. With force it is "bkill -r".
func (b *Backend) Kill(ctx context.Context, jobs []queue.Job, force bool) []error {
	argv := []string{"bkill"}
	if force {
		argv = append(argv, "-r")
	}
	ids := validIDs(jobs)
	k := b.kill(ctx, argv, ids)
	// From Fix Pack 10, LSF by default gives root no power over others' jobs.
	if denied := slices.DeleteFunc(ids, func(id string) bool { return !errors.Is(k.result(id), errDenied) }); b.sudo != nil {
		asOwner := b.kill(ctx, slices.Concat(b.sudo, argv), denied)
		for _, id := range denied {
			if err := asOwner.result(id); err == nil {
				k.answers[id] = nil
			} else {
				k.answers[id] = fmt.Errorf("%w (and through sudo: %w)", k.answers[id], err)
			}
		}
	}
	results := make([]error, len(jobs))
	for i, job := range jobs {
		if results[i] = k.result(job.ID); !validID(job.ID) {
			results[i] = fmt.Errorf("cannot kill job %q: that is not the id of one job", job.ID)
		}
	}
	return results
}

var errDenied = errors.New("run the service as an LSF administrator or the jobs' owner, or let it run bkill through sudo")

// killing is one bkill command line, sent for many ids.
type killing struct {
	*Backend
	argv    []string
	answers map[string]error
	// stopped is set once more commands would be of no use.
	stopped error
}

func (b *Backend) kill(ctx context.Context, argv, ids []string) *killing {
	k := &killing{Backend: b, argv: argv, answers: make(map[string]error, len(ids))}
	// Whatever gets no answer in a batch is tried alone.
	for _, size := range []int{batchSize, 1} {
		for batch := range slices.Chunk(slices.DeleteFunc(slices.Clone(ids), k.answered), size) {
			if k.stopped == nil {
				k.send(ctx, batch)
			}
		}
	}
	return k
}

func (k *killing) answered(id string) bool {
	_, found := k.answers[id]
	return found
}

func (k *killing) result(id string) error {
	if k.answered(id) {
		return k.answers[id]
	}
	return k.stopped
}

func (k *killing) send(ctx context.Context, ids []string) {
	r := k.run(ctx, command{argv: slices.Concat(k.argv, ids)})
	for _, line := range lines(r.stdout + "\n" + r.stderr) {
		switch match := jobLine().FindStringSubmatch(line); {
		case match == nil:
		case killTaken().MatchString(match[2]), jobOver().MatchString(match[2]):
			k.answers[match[1]] = nil
		case permissionDenied().MatchString(match[2]):
			k.answers[match[1]] = fmt.Errorf("bkill: %s; %w", line, errDenied)
		default:
			k.answers[match[1]] = fmt.Errorf("bkill: %s", line)
		}
	}
	switch said := r.words(); {
	case r.missing(), r.outage(), r.exit == 1 && strings.Contains(said, "sudo:"), sudoRefused().MatchString(said):
		k.stopped = r.failure()
	case slices.ContainsFunc(ids, k.answered):
	case !r.succeeded() && permissionDenied().MatchString(said): // LSF turns the caller away, whatever the job.
		for _, id := range ids {
			k.answers[id] = fmt.Errorf("bkill: %s; %w", said, errDenied)
		}
	case len(ids) > 1:
	case r.succeeded(), jobOver().MatchString(said), killTaken().MatchString(said):
		k.answers[ids[0]] = nil
	default:
		k.answers[ids[0]] = r.failure()
	}
}

// Promote moves a job ahead of the submit user's other pending jobs. It runs
// btop as that user, since an administrator's would jump other users' jobs.
// A job that no longer pends is no error.
func (b *Backend) Promote(ctx context.Context, job queue.Job) error {
	if !validID(job.ID) {
		return fmt.Errorf("cannot promote job %q: that is not the id of one job", job.ID)
	}
	r := b.run(ctx, command{argv: slices.Concat(b.sudo, []string{"btop", job.ID})})
	switch said := r.words(); {
	case r.outage():
		return r.failure()
	case r.succeeded(), jobStarted().MatchString(said), jobOver().MatchString(said):
		return nil
	case r.missing(), notFound().MatchString(said), sudoRefused().MatchString(said), permissionDenied().MatchString(said), notOffered().MatchString(said):
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, r.failure())
	}
	return r.failure()
}
