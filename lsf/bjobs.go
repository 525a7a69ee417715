package lsf

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// batchSize is the most ids on one command line.
const batchSize = 500

// The fields beyond the essential ones, the most widely known first.
var (
	essentialFields = []string{"jobid", "stat", "job_name"}
	listFields      = []string{"queue", "exec_host", "pend_reason"}
	inspectFields   = []string{"user", "queue", "exec_host", "exit_code", "pend_reason", "exit_reason", "max_mem"}
)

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

// bjobs lists our jobs, or those with the given ids. It asks again without any
// optional field that LSF rejects.
func (b *Backend) bjobs(ctx context.Context, optional, ids []string) ([]queue.Job, error) {
	site := b.site.Load()
	for {
		fields := slices.DeleteFunc(slices.Clone(optional), func(field string) bool {
			_, rejected := site.rejected.Load(field)
			return rejected
		})
		format := strings.Join(slices.Concat(essentialFields, fields), " ")
		jobs := collector{user: b.user}
		output := &listing{each: jobs.add}
		r := b.run(ctx, command{argv: append([]string{"bjobs", "-u", b.user, "-o", format, "-json"}, ids...), listing: output})

		err := judgeListing(r, output)
		if err == nil {
			for _, state := range jobs.strange {
				if _, logged := site.strange.LoadOrStore(state, true); !logged {
					b.logger.WithField("stat", state).Warn("bjobs shows an unknown job state, which counts as running")
				}
			}
			return jobs.all(), nil
		}
		field := rejectedField(r, fields)
		if field == "" {
			return nil, err
		}
		if _, logged := site.rejected.LoadOrStore(field, true); !logged {
			b.logger.WithField("field", field).Info("this LSF's bjobs lacks a field; going on without it")
		}
	}
}

var (
	noSuchJob = words(`^(no (unfinished |matching )?jobs? found|job <[^>]*>:? (is not found|no matching job found))\.?$`)
	badField  = words(`\b(not a valid|invalid|unknown|unrecogni[sz]ed|illegal|unsupported|bad)\b.*\bfield|\bfield\b.*\b(not valid|invalid|unknown|not supported)`)
	// fieldName finds a name that stands out from the sentence around it.
	fieldName = regexp.MustCompile(`[<"'](\w+)[>"']|\b(\w+_\w+|[A-Z]{4,})\b|^(\w+):|: *(\w+)\.?$`)
)

// judgeListing returns nil if bjobs gave a whole and true answer. An outage
// can print a valid empty list, and a true empty list can exit 255.
func judgeListing(r result, output *listing) error {
	found, chatter, err := output.finish()
	r.stdout = chatter
	unexplained := func(line string) bool { return !noSuchJob.MatchString(line) }
	switch {
	case r.err != nil, r.outage(), r.exit != 0 && slices.ContainsFunc(lines(r.stderr), unexplained):
		return r.failure()
	case err != nil:
		r.err = err
		return r.failure()
	case found:
		return nil
	}
	// With no JSON, only LSF's own sentence for it means "no jobs".
	if said := lines(chatter + "\n" + r.stderr); len(said) > 0 && !slices.ContainsFunc(said, unexplained) {
		return nil
	}
	if r.exit == 0 && r.words() != "" {
		r.err = errors.New("it printed no list of jobs")
	}
	return r.failure()
}

// rejectedField returns the one of fields that bjobs complained of, if any.
func rejectedField(r result, fields []string) string {
	complaints := lines(r.stderr)
	i := slices.IndexFunc(complaints, badField.MatchString)
	if r.err != nil || i < 0 || len(fields) == 0 {
		return ""
	}
	for _, match := range fieldName.FindAllStringSubmatch(complaints[i], -1) {
		switch name := strings.ToLower(strings.Join(match[1:], "")); {
		case slices.Contains(fields, name):
			return name
		case slices.Contains(essentialFields, name):
			return ""
		}
	}
	return fields[len(fields)-1] // It does not say which: try without the rarest.
}

// collector turns records into jobs, sharing the strings that repeat.
type collector struct {
	user    string
	chunks  [][]queue.Job
	texts   map[string]string
	waits   map[string]queue.Wait
	strange []string // The states that were not understood.
}

func (c *collector) add(r *record) error {
	switch {
	case len(r.failure) > 0 && noSuchJob.Match(r.failure):
		return nil
	case len(r.failure) > 0:
		return fmt.Errorf("it could not tell of job %.20s: %.200s", r.id, r.failure)
	case len(r.id) == 0 || len(r.stat) == 0 || r.name == nil:
		return errors.New("a record lacks JOBID, STAT or JOB_NAME")
	case len(r.user) > 0 && string(r.user) != c.user:
		return nil
	}
	// Chunks spare the copies and the slack of one slice that keeps growing.
	const chunkSize = 1024
	switch n := len(c.chunks); {
	case n == 0:
		c.chunks, c.texts, c.waits = [][]queue.Job{nil}, map[string]string{}, map[string]queue.Wait{}
	case len(c.chunks[n-1]) == chunkSize:
		c.chunks = append(c.chunks, make([]queue.Job, 0, chunkSize))
	}
	last := &c.chunks[len(c.chunks)-1]
	*last = append(*last, c.job(r))
	return nil
}

func (c *collector) all() []queue.Job { return slices.Concat(c.chunks...) }

func (c *collector) intern(text []byte) string {
	if len(text) == 0 || string(text) == "-" {
		return ""
	}
	shared, ok := c.texts[string(text)]
	if !ok {
		shared = string(text)
		c.texts[shared] = shared
	}
	return shared
}
