package lsf

import (
	"context"
	"slices"
	"strings"
)

// Find returns, by container id, the other users whose unfinished jobs are named
// for those containers. It lists every user's jobs, since bjobs -J finds only
// the caller's. A site may hide them (SECURE_JOB_INFO_LEVEL) from all but its
// administrators.
func (b *Backend) Find(ctx context.Context, containers []string) (map[string]string, error) {
	// Plain text, since no stranger's odd name can spoil another job's line.
	r := b.run(ctx, command{argv: []string{"bjobs", "-u", "all", "-o", "user job_name"}})
	said := lines(r.stdout + "\n" + r.stderr)
	header := slices.IndexFunc(said, func(line string) bool { return slices.Equal(strings.Fields(line), []string{"USER", "JOB_NAME"}) })
	switch {
	case header >= 0 && r.err == nil && r.exit == 0:
	case header < 0 && r.err == nil && !r.outage() && slices.ContainsFunc(said, noJobs().MatchString):
		return nil, nil
	default:
		r.stdout = "" // It is other people's business.
		return nil, r.failure()
	}

	wanted, users := map[string]bool{}, map[string]string{}
	for _, id := range containers {
		wanted[id] = true
	}
	for _, line := range said[header+1:] {
		if words := strings.Fields(line); len(words) == 2 && wanted[words[1]] && words[0] != b.user {
			users[words[1]] = words[0]
		}
	}
	return users, nil
}
