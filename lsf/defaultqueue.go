package lsf

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// bparams -a has the parameter by its name, and bparams -l begins with a sentence.
var defaultQueue = lazy.Regexp(`(?m)^\s*(?:DEFAULT_QUEUE\s*=|Default Queues:)[ \t]*(\S+)`)

// DefaultQueue returns the first of the queues that take a job which names none,
// or "" if LSF does not tell.
func (b *Backend) DefaultQueue(ctx context.Context) string {
	parameters, _ := b.parameters(ctx) // Without an answer there is nothing to match.
	if found := defaultQueue().FindStringSubmatch(parameters); found != nil {
		return found[1]
	}
	return ""
}
