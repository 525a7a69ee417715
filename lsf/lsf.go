// Package lsf runs containers as IBM Spectrum LSF jobs. It holds all that
// knows LSF: bsub's arguments, the job script, and how to read what the
// commands print. It says what an answer means and whether a retry can help;
// retrying, deadlines and caching are the caller's.
//
// It needs only bsub, bkill and "bjobs -json" with the fields jobid, stat and
// job_name. Every other command and field is used where it answers.
package lsf

import (
	"cmp"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// Options configure a [Backend].
type Options struct {
	Settings
	// SudoUser, if set, owns the jobs: bsub and btop run through
	// "sudo -E -u SudoUser", and so does a bkill that LSF has denied.
	SudoUser string
	// User is who owns the jobs if there is no SudoUser. The default is the
	// user of this process.
	User string
	// Env is the environment of LSF's commands, which are found on its PATH.
	// Nil means that of this process.
	Env []string
	// Runner, if set, is called instead of starting processes.
	Runner Runner
	// Logger is told once of each thing that this LSF lacks. It may be nil.
	Logger logrus.FieldLogger
}

// Backend is an LSF cluster. It is safe for concurrent use.
type Backend struct {
	user   string // Who owns the jobs.
	self   string // Who runs the commands, if that was given.
	sudo   []string
	env    []string
	runner Runner
	logger logrus.FieldLogger
	logged sync.Map
	site   atomic.Pointer[site]
	sizes  atomic.Pointer[map[string]dispatch.Size] // The last answer of Hosts, by name.
	// lastListed is how many jobs the last whole listing had.
	lastListed atomic.Int64
	// survivors has, by container, each bsub that could not be killed.
	survivors sync.Map
}

var (
	_ dispatch.Backend  = (*Backend)(nil)
	_ dispatch.Sizer    = (*Backend)(nil)
	_ dispatch.Promoter = (*Backend)(nil)
)

// site is the settings in force, and what has been learnt of LSF under them.
type site struct {
	*templates
	detected atomic.Pointer[MemoryPerSlot] // What bparams said.
	fields   fieldMemory
	refusals sync.Map // A repeatedRefusal for each container whose own options are in doubt.
}

// New returns a Backend. It runs no command. A bad argument in the settings,
// or a template that does not name the job "-J %U", is a [*TemplateError].
func New(opts Options) (*Backend, error) {
	b := newBackend(opts)
	if err := b.Reload(opts.Settings); err != nil {
		return nil, err
	}
	if b.user == "" {
		name, err := currentUser()
		if err != nil {
			return nil, err
		}
		b.user = name
	}
	return b, nil
}

func newBackend(opts Options) *Backend {
	b := &Backend{user: cmp.Or(opts.SudoUser, opts.User), self: opts.User, env: opts.Env, runner: opts.Runner, logger: opts.Logger}
	if opts.SudoUser != "" {
		b.sudo = []string{"sudo", "-E", "-u", opts.SudoUser}
	}
	if b.env == nil {
		b.env = os.Environ()
	}
	if b.runner == nil {
		b.runner = processRunner(b.env)
	}
	if b.logger == nil {
		b.logger = &logrus.Logger{Out: io.Discard, Level: logrus.PanicLevel}
	}
	return b
}

// Reload replaces the settings, and forgets what this LSF was found to lack.
// After an error, which is as from [New], the old settings stay.
func (b *Backend) Reload(s Settings) error {
	t, err := compile(s)
	if err != nil {
		return err
	}
	if err := t.check(); err != nil {
		return err
	}
	b.site.Store(&site{templates: t})
	return nil
}

func (b *Backend) logOnce(message string) {
	if _, logged := b.logged.LoadOrStore(message, true); !logged {
		b.logger.Info(message)
	}
}
