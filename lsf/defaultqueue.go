package lsf

import (
	"context"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/jobenv"
)

// bparams -a has the parameter by its name, and bparams -l begins with a sentence.
var defaultQueueLine = words(`(?m)^\s*(?:DEFAULT_QUEUE[ \t]*=|Default Queues?:)(.*)`)

// DefaultQueue returns the first of the queues that take a job for which
// [Backend.QueueFor] names none, or "" if LSF does not tell. LSB_DEFAULTQUEUE in
// the Backend's environment overrides the cluster's choice, as it does for bsub.
func (b *Backend) DefaultQueue(ctx context.Context) string {
	parameters, _ := b.parameters(ctx) // Without an answer, only the variable can tell.
	if queues := b.defaultQueues(parameters); len(queues) > 0 {
		return queues[0]
	}
	return ""
}

// defaultQueues returns those that LSF tries in turn, given what bparams has printed.
func (b *Backend) defaultQueues(parameters string) []string {
	names := jobenv.Get(b.env, "LSB_DEFAULTQUEUE")
	if line := defaultQueueLine().FindStringSubmatch(parameters); names == "" && line != nil {
		names = line[1]
	}
	return strings.Fields(names)
}
