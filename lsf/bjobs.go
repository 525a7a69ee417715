package lsf

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// batchSize is the most ids on one command line.
const batchSize = 500

// List runs one bjobs and returns all of the submit user's unfinished jobs,
// whoever submitted them. A job's name is its Container.
func (b *Backend) List(ctx context.Context) ([]queue.Job, error) {
	return b.bjobs(ctx, listFields, nil)
}

// Inspect asks for jobs by id, which also tells how they ended. It leaves out
// a job that LSF does not know, or whose id now has another name or owner.
func (b *Backend) Inspect(ctx context.Context, jobs []queue.Job) ([]queue.Job, error) {
	type identity struct{ id, name string }
	wanted := make(map[identity]bool, len(jobs))
	for _, job := range jobs {
		wanted[identity{job.ID, job.Container}] = true
	}
	var found []queue.Job
	for ids := range slices.Chunk(validIDs(jobs), batchSize) {
		listed, err := b.bjobs(ctx, inspectFields, ids)
		if err != nil {
			return nil, err
		}
		for _, job := range listed {
			if key := (identity{job.ID, job.Container}); wanted[key] {
				delete(wanted, key)
				found = append(found, job)
			}
		}
	}
	return found, nil
}

// validIDs returns the ids that are safe to show to LSF, each once.
func validIDs(jobs []queue.Job) []string {
	var ids []string
	seen := make(map[string]bool, len(jobs))
	for _, job := range jobs {
		if validID(job.ID) && !seen[job.ID] {
			seen[job.ID] = true
			ids = append(ids, job.ID)
		}
	}
	return ids
}

// bjobs lists our jobs, or those with the given ids.
func (b *Backend) bjobs(ctx context.Context, optional, ids []string) ([]queue.Job, error) {
	jobs, err := b.listOnce(ctx, optional, ids, false)
	if errors.Is(err, errTangled) {
		return b.untangle(ctx, optional, ids)
	}
	return jobs, err
}

func (b *Backend) runBjobs(ctx context.Context, fields, ids []string, output *listing) result {
	argv := append([]string{"bjobs", "-u", b.user, "-o", strings.Join(fields, " "), "-json"}, ids...)
	return b.run(ctx, command{argv: argv, listing: output})
}

// listOnce gets one listing. It asks again without any optional field that LSF
// does not bear.
func (b *Backend) listOnce(ctx context.Context, optional, ids []string, lone bool) ([]queue.Job, error) {
	site := b.site.Load()
	fields := site.fields.usable(optional)
	var suspects [][]string
	for {
		jobs := newCollector(b.user)
		if ids == nil {
			// Done now, it need not compete with the output for the CPUs.
			jobs.expect(int(b.lastListed.Load()))
		}
		output := &listing{expect: jobs.expect, each: jobs.add, lone: lone}
		r := b.runBjobs(ctx, slices.Concat(essentialFields, fields), ids, output)

		err := judgeListing(r, output)
		if err == nil {
			site.fields.shun(suspects)
			if ids == nil {
				b.lastListed.Store(int64(len(jobs.all)))
			}
			for _, state := range jobs.strange {
				b.logOnce("bjobs shows the unknown job state " + state + ", which counts as running")
			}
			return jobs.all, nil
		}
		field, named := blamedField(r, fields)
		if field == "" {
			return nil, err
		}
		if named {
			site.fields.reject(field)
		} else {
			suspects = append(suspects, fields)
		}
		b.logOnce("bjobs fails when asked for the field " + field + "; going on without it")
		fields = slices.DeleteFunc(slices.Clone(fields), func(f string) bool { return f == field })
	}
}

var (
	noJobs    = words(`^no (unfinished |matching )?jobs? found\.?$`)
	noSuchJob = words(noJobs().String() + `|^job <[^>]*>:? (is not found|no matching job found)\.?$`)
)

var errNoList = errors.New("it printed no list of jobs")

// judgeListing returns nil if bjobs gave a whole and true answer. An outage
// can print a valid empty list, and a true empty list can exit 255.
func judgeListing(r result, output *listing) error {
	found, chatter, err := output.finish()
	r.stdout = chatter
	unexplained := func(line string) bool { return !noSuchJob().MatchString(line) }
	switch {
	case r.err != nil, r.outage(), r.exit != 0 && slices.ContainsFunc(lines(r.stderr), unexplained):
		return r.failure()
	case err != nil:
		r.err = err
		return r.failure()
	case found:
		return nil
	}
	// With no JSON, only LSF's own sentences mean "no jobs". Other text beside
	// them is a banner only if the command succeeded.
	said := lines(chatter + "\n" + r.stderr)
	if slices.ContainsFunc(said, noJobs().MatchString) && r.exit == 0 || len(said) > 0 && !slices.ContainsFunc(said, unexplained) {
		return nil
	}
	if r.exit == 0 && r.words() != "" {
		r.err = errNoList
	}
	return r.failure()
}
