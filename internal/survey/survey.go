// Package survey is what the check command can ask of an LSF site. Package lsf
// answers, since only it reads what LSF's commands print; the probes judge the
// answers. Being internal, this keeps the questions out of lsf's public API.
package survey

import "context"

// LSF asks one site. No call submits or signals a job, and none waits for an
// LSF that is down. An error may be a [*Failure].
type LSF interface {
	// Users returns who runs the commands, and who owns the jobs.
	Users() (self, owner string)
	// Find returns the file that is run for a command, or "", and the PATH.
	Find(command string) (file, path string)
	// TrySudo runs a command as the jobs' owner, but only for its version. It
	// returns an error if the command cannot be started so.
	TrySudo(ctx context.Context, command string) error
	// CountJobs lists the owner's unfinished jobs.
	CountJobs(ctx context.Context) (int, error)
	// Fields asks bjobs for every field that we use.
	Fields(ctx context.Context) (Fields, error)
	// Identity is empty if lsid does not tell.
	Identity(ctx context.Context) Identity
	// Administrators are those of the cluster, and QueueAdministrators those of
	// any queue. told is false if LSF shows no such list.
	Administrators(ctx context.Context) (names []string, told bool)
	QueueAdministrators(ctx context.Context) (names []string, told bool)
	Parameters(ctx context.Context) Parameters
	Queues(ctx context.Context) ([]Queue, error)
}

// Trouble is a kind of failure that has a fix of its own.
type Trouble int

// The kinds of [Failure].
const (
	Other         Trouble = iota
	NotFound              // The command is not on the path.
	UnknownUser           // sudo does not know the jobs' owner.
	NoEnvironment         // The command lacks LSF's variables or libraries.
	NotAllowed            // sudo would not run it.
	NoJSON                // bjobs does not take -o and -json.
)

// Failure is a command's error, in its own words, and its kind.
type Failure struct {
	Trouble Trouble
	Err     error
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }

// Fields is what bjobs made of the optional fields.
type Fields struct {
	Lacking []string
	// Proven is set if it had a job to show. Some versions object to a field only then.
	Proven bool
}

// Identity is what lsid says.
type Identity struct {
	Cluster, Product string
	// Relative names the scheduler if it is an open relative of LSF.
	Relative string
}

// Parameters is what is known of the site's settings.
type Parameters struct {
	// Told is set if bparams answered.
	Told bool
	// PerSlot is set if LSF multiplies reservations by the number of CPUs.
	PerSlot bool
	// DefaultQueues are tried in turn for a job that names none.
	DefaultQueues []string
}

// Queue is one row of bqueues.
type Queue struct {
	Name             string
	Closed, Inactive bool
}
