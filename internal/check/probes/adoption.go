package probes

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
)

// tryAdoption looks for the job of each running container. The service would
// take one that it cannot see for dead, and cancel the container.
func tryAdoption(ctx context.Context, upstream dispatch.Upstream, backend dispatch.Backend) check.Finding {
	running, jobless, err := findJobless(ctx, upstream, backend)
	switch {
	case err != nil:
		return check.Warn("cannot compare running containers with jobs: "+err.Error(), "Run check again, with a longer --timeout if need be.")
	case running == 0:
		return check.Pass("no container is running")
	case len(jobless) == 0:
		return check.Pass("each running container has its job, %d in all", running)
	}
	report := check.Warn
	if len(jobless) == running {
		report = check.Fail
	}
	return report(
		fmt.Sprintf("the submit user has no job for %d of %s, such as %s, and the service would cancel those unless LSF shows it another user's",
			len(jobless), english.Plural(running, "running container", ""), jobless[0]),
		"Run: bjobs -u all -J "+jobless[0]+". If it is another user's, keep that one as the submit user until its jobs have ended. If it has no job, cancelling is right.")
}

func findJobless(ctx context.Context, upstream dispatch.Upstream, backend dispatch.Backend) (running int, jobless []string, err error) {
	held, err := upstream.Changes(ctx, true)
	if err != nil {
		return 0, nil, err
	}
	jobs, err := backend.List(ctx)
	if err != nil {
		return 0, nil, err
	}
	missing := map[string]bool{}
	for _, c := range held {
		if c.State == dispatch.Running {
			missing[c.ID] = true
		}
	}
	running = len(missing)
	for _, job := range jobs {
		delete(missing, job.Container)
	}
	// Some may have finished between the two listings.
	again, err := upstream.Get(ctx, slices.Sorted(maps.Keys(missing)))
	for _, c := range again {
		if c.State == dispatch.Running {
			jobless = append(jobless, c.ID)
		}
	}
	return running, jobless, err
}
