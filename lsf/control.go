package lsf

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var (
	jobLine = regexp.MustCompile(`^Job <(\d+)>:? *(.*)`)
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
	k := killing{Backend: b, argv: []string{"bkill"}, answers: make(map[string]error, len(jobs))}
	if force {
		k.argv = append(k.argv, "-r")
	}
	ids := validIDs(jobs)
	// Whatever gets no answer in a batch is tried alone.
	for _, size := range []int{batchSize, 1} {
		for batch := range slices.Chunk(ids, size) {
			if k.stopped == nil {
				k.send(ctx, batch)
			}
		}
		ids = slices.DeleteFunc(ids, func(id string) bool {
			_, answered := k.answers[id]
			return answered
		})
	}
	results := make([]error, len(jobs))
	for i, job := range jobs {
		switch answer, answered := k.answers[job.ID]; {
		case !validID(job.ID):
			results[i] = fmt.Errorf("cannot kill job %q: that is not the id of one job", job.ID)
		case answered:
			results[i] = answer
		default:
			results[i] = k.stopped
		}
	}
	return results
}

// killing is one call of Kill.
type killing struct {
	*Backend
	argv    []string
	answers map[string]error
	// stopped is set once more commands would be of no use.
	stopped error
}

func (k *killing) send(ctx context.Context, ids []string) {
	r := k.run(ctx, command{argv: slices.Concat(k.argv, ids)})
	for _, line := range lines(r.stdout + "\n" + r.stderr) {
		switch match := jobLine.FindStringSubmatch(line); {
		case match == nil:
		case killTaken.MatchString(match[2]), jobOver.MatchString(match[2]):
			k.answers[match[1]] = nil
		case permissionDenied.MatchString(match[2]):
			k.answers[match[1]] = fmt.Errorf("bkill: %s; run the service as root, an LSF administrator or %s", line, k.user)
		default:
			k.answers[match[1]] = fmt.Errorf("bkill: %s", line)
		}
	}
	_, answered := k.answers[ids[0]]
	switch {
	case r.missing(), r.outage():
		k.stopped = r.failure()
	case answered, len(ids) > 1:
	case r.succeeded(), jobOver.MatchString(r.words()), killTaken.MatchString(r.words()):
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
	case r.succeeded(), jobStarted.MatchString(said), jobOver.MatchString(said):
		return nil
	case r.missing(), notFound.MatchString(said), sudoRefused.MatchString(said), permissionDenied.MatchString(said), notOffered.MatchString(said):
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, r.failure())
	}
	return r.failure()
}
