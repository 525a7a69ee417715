// Package config reads the dispatcher's settings: its own file, an Arvados
// config.yml as it is, or both. Every error names the key, its line and the
// fix. The package checks what a value is, and leaves what it means, such as a
// bsub template, to the package that uses it.
//
// In the types here a field is named as its key is, and an int64 is a size in
// bytes. A later release may add a field to any struct, named or not.
package config

import (
	"encoding/json"
	"time"
)

// Config is all the settings, with defaults filled in. With an Arvados file,
// the keys that both files have hold ours where given, else Arvados's.
type Config struct {
	// Arvados is the path of the Arvados config.yml. Without one, the upstream
	// is the built-in queue.
	Arvados string
	// Cluster is what that file says, or nil.
	Cluster *Cluster `config:"-"`

	PollInterval time.Duration
	// A zero time here leaves the choice to the dispatcher.
	SettleTime, CommandTimeout, UnknownHostGrace time.Duration

	// StateDir holds the lock file, the paused flag and the built-in queue.
	StateDir   string
	Log        Log
	Management Management
	LSF        LSF
	Limits     Limits
	// Hosts declares, by name, the kinds of host that the cluster has or can
	// add. It is to the built-in queue what InstanceTypes is to Arvados.
	Hosts      map[string]Host
	Standalone Standalone
	Kubernetes Kubernetes

	// Warnings lists what is odd in the files but does not stop the start.
	Warnings []string `config:"-"`

	warnings []error
	places   places
}

// WarningErrors returns the same warnings as [Config.Warnings], as errors and not as text.
func (c *Config) WarningErrors() []error { return c.warnings }

// Log says what is logged, and how.
type Log struct {
	// Level is trace, debug, info, warn, warning, error, fatal or panic.
	Level string
	// Format is json, text or plain.
	Format string
}

// Management configures the TCP port.
type Management struct {
	// Listen is HOST:PORT. If it is empty, Arvados's InternalURLs decide, and
	// the built-in queue opens no port.
	Listen string
	Token  Secret
	TLS    TLS
}

// TLS holds the paths of a server's PEM files.
type TLS struct {
	Certificate, Key string
}

// LSF says how jobs are submitted.
type LSF struct {
	// BsubArguments and BsubGPUArguments are templates. For the built-in queue
	// they are nil unless set, which asks for the back end's own.
	BsubArguments, BsubGPUArguments []string
	// ExtraBsubArguments is added for every job.
	ExtraBsubArguments []string
	// SudoUser is who bsub runs as. If it is empty, sudo is not used.
	SudoUser string
	// MemoryPerSlot says what the site multiplies by a job's slots: "no",
	// "reservation", "all", or "auto" to ask LSF.
	MemoryPerSlot string
	// SpotResource is the Boolean resource that marks spot hosts, if any.
	SpotResource string
	Routes       []Route
}

// Route adds bsub arguments for the containers that meet all its conditions.
// A zero or nil field is no condition, and bounds are inclusive.
type Route struct {
	MinCPUs, MaxCPUs        int
	MinMemory, MaxMemory    int64
	MinGPUs, MaxGPUs        int
	MinRunTime, MaxRunTime  time.Duration
	Preemptible, Supervisor *bool
	// Partition must be among those that the container names.
	Partition     string
	BsubArguments []string
}

// Limits holds work back upstream. A zero field is no limit, except that
// ConcurrentSubmits is then eight. For the built-in queue, [Default] has a PendingJobs.
type Limits struct {
	PendingJobs       int
	Jobs              int
	SubmitsPerSecond  float64
	Supervisors       int
	PendingTime       time.Duration
	ConcurrentSubmits int
}

// Host is the size of one kind of host. A zero Scratch is unknown.
type Host struct {
	CPUs            int
	Memory, Scratch int64
	GPUs            int
}

// Standalone configures the built-in queue.
type Standalone struct {
	// SharedDir is where tasks leave their output; compute nodes must see it.
	SharedDir string
	// Token lets a TCP client run commands. The Unix socket needs none.
	Token Secret
	// Remote opens a TLS port for commands on other hosts. So does RemoteListen,
	// which is its HOST:PORT: by default every address, and a port that is free.
	Remote       bool
	RemoteListen string
	// Retention is how long a finished task and its output are kept. Zero
	// keeps them for ever.
	Retention time.Duration
	// MaxRetryMemory and MaxRetryRunTime cap what a retry may ask for.
	MaxRetryMemory  int64
	MaxRetryRunTime time.Duration
	// OnDoneTimeout is how long a command of submit's --on-done may take.
	OnDoneTimeout time.Duration
	// Pipefail makes submit's --pipefail the default.
	Pipefail bool
	// Pack makes submit's --pack the default, for TES tasks too.
	Pack      bool
	Apptainer Apptainer
	TES       TES
}

// Apptainer says how compute nodes run the tasks that name an image.
type Apptainer struct {
	// Program is a name or a path on the nodes. If it is empty, apptainer and
	// then singularity are sought.
	Program string
	// Arguments are added to each exec.
	Arguments []string
	// CacheSize is the most bytes of pulled images that are kept. Zero keeps all.
	CacheSize int64
	// PullMemory is what a task that pulls an image asks for. If it is zero, a
	// TES task pulls its own images.
	PullMemory int64
}

// TES configures the Task Execution Service.
type TES struct {
	// AllowedDirectories are those in which tasks may name inputs and outputs.
	AllowedDirectories []string
	// WritableDirectories are allowed too, and a task can change a directory
	// input that lies directly in one.
	WritableDirectories []string
	// AllowedOptions names the LSF options that tasks may give: any of project,
	// user_group, app, resources, per_host and bsub_args.
	AllowedOptions []string
	// Lenient gives every task the rules that Nextflow's get.
	Lenient bool
	// OutputsAfterFailure delivers a task's outputs though an executor has failed.
	OutputsAfterFailure bool
	// WorkDir, on the nodes, holds a task's files while it runs. If it is
	// empty, they are in the shared directory.
	WorkDir string
	S3      S3
}

// S3 says which objects TES tasks may name, and how compute nodes reach them.
type S3 struct {
	// AllowedBuckets holds items of the form BUCKET or BUCKET/PREFIX.
	AllowedBuckets []string
	// Endpoint is a URL. If it is empty, it is Amazon's.
	Endpoint string
	// Region is asked of the endpoint if it is empty.
	Region string
	// InstanceRole lets a node with no other credentials ask its cloud's
	// metadata service for some.
	InstanceRole bool
}

// Kubernetes configures kube-dispatch.
type Kubernetes struct {
	// Kubeconfig is a path. If it is empty, the usual places are tried, then
	// the credentials of the pod that the service runs in.
	Kubeconfig   string
	Namespace    string
	DefaultImage string
	// Grace is how long a pod may be stuck. Zero leaves it to the back end.
	Grace time.Duration
	// JobTemplate is a Job manifest that each job starts from, as JSON.
	JobTemplate json.RawMessage
	// Owner is the name on each Job. It defaults to the service's user.
	Owner string
	// ExitCodes says, by exit code, what a failure means at this site.
	ExitCodes map[string]string
}

// Secret is a token or password. It prints and marshals as a placeholder;
// convert it to a string to use it.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return "[secret]"
}

// GoString keeps the secret out of %#v.
func (s Secret) GoString() string { return `"` + s.String() + `"` }

// MarshalText keeps the secret out of JSON and YAML.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
