package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/survey"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

const profileFix = "Load LSF's conf/profile.lsf first. The service's unit loads the one that LSF_PROFILE names in its environment file."

// LSF is [service.Program.Check] for LSF.
func LSF(ctx context.Context, run *check.Run, opts service.BackendOptions) dispatch.Backend {
	cluster, err := service.OpenLSF(opts)
	if err != nil {
		run.Add("Templates", Refusal(err))
		return nil
	}
	cfg := opts.Config
	sample := dispatch.Submission{Container: "TASK", Spec: dispatch.Spec{
		Size: dispatch.Size{CPUs: 4, Memory: 8 * units.GiB, Scratch: 20 * units.GiB}, RunTime: 2 * time.Hour, Report: "REPORT",
		Command: []string{"true"},
	}}
	declared, key := len(cfg.Hosts), "Hosts"
	if cfg.Cluster != nil {
		sample.Container, sample.Spec.Report = cfg.Cluster.ID+"-dz642-0123456789abcde", ""
		declared, key = len(cfg.Cluster.InstanceTypes), "InstanceTypes"
	}
	switch answered := tryLSF(ctx, run, cluster, service.LSFOptions(opts), sample); {
	case declared > 0:
		run.Add("Host sizes", check.Pass("%s declares %s of host", key, english.Plural(declared, "kind", "")))
	case answered:
		run.Probe(ctx, "Host sizes", func(ctx context.Context) check.Finding { return tryHosts(ctx, cluster, key) })
	}
	return cluster
}

// lsfCheckup is one run of the probes of LSF.
type lsfCheckup struct {
	*check.Run
	site    survey.LSF
	options lsf.Options
	// self runs the commands, and owner owns the jobs.
	self, owner string

	// These are empty until their probes have run.
	identity   survey.Identity
	parameters survey.Parameters
}

// tryLSF tries LSF's commands and settings, and shows how sample would be
// submitted. It reports whether LSF answered.
func tryLSF(ctx context.Context, run *check.Run, cluster *lsf.Backend, options lsf.Options, sample dispatch.Submission) (answered bool) {
	site := cluster.Survey().(survey.LSF)
	c := &lsfCheckup{Run: run, site: site, options: options}
	if !run.Offline {
		c.self, c.owner = site.Users()
		answered = c.tryCluster(ctx)
	}
	c.tryArguments(ctx, sample)
	return answered
}

func (c *lsfCheckup) usesSudo() bool { return c.options.SudoUser != "" }

func (c *lsfCheckup) tryCluster(ctx context.Context) (answered bool) {
	if !c.Probe(ctx, "Commands", c.findCommands) {
		return false
	}
	if c.usesSudo() && c.Probe(ctx, "sudo bsub", c.sudoBsub) {
		c.Probe(ctx, "sudo btop", c.sudoBtop)
	}
	if !c.Probe(ctx, "bjobs", c.listJobs) {
		return false
	}
	c.Probe(ctx, "Fields of bjobs", c.tryFields)
	c.Probe(ctx, "Cluster", c.identify)
	c.Probe(ctx, "Right to kill", c.mayKill)
	if c.owner == "root" {
		c.Add("Submit user", check.Warn("jobs would be submitted as root, which most sites refuse",
			"Run the service as an ordinary user or, with Arvados, set BsubSudoUser."))
	}
	c.Probe(ctx, "Memory per slot", c.comparePerSlot)
	c.tryQueues(ctx)
	return true
}

func (c *lsfCheckup) findCommands(context.Context) check.Finding {
	names := []string{"bsub", "bjobs", "bkill"}
	if c.usesSudo() {
		names[0] = "sudo" // It has a path of its own for bsub.
	}
	var missing, dirs []string
	var file, path string
	for _, name := range names {
		if file, path = c.site.Find(name); file == "" {
			missing = append(missing, name)
		} else if dir := filepath.Dir(file); !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	fix := profileFix
	switch {
	case missing == nil:
		return check.Pass("%s are in %s", english.WordSeries(names, "and"), english.WordSeries(dirs, "and"))
	case slices.Equal(missing, []string{"sudo"}):
		fix = `Install sudo, or run the service as ` + c.owner + ` and set LSF.SudoUser to "".`
	}
	return check.Fail(fmt.Sprintf("no %s on the PATH, which is %q", english.WordSeries(missing, "or"), path), fix)
}

func troubleOf(err error) survey.Trouble {
	if failure, ok := errors.AsType[*survey.Failure](err); ok {
		return failure.Trouble
	}
	return survey.Other
}

func (c *lsfCheckup) throughSudo(ctx context.Context, name string) check.Finding {
	const example = ", as /usr/share/lsf-dispatch/examples/sudoers does."
	err := c.site.TrySudo(ctx, name)
	if err == nil {
		return check.Pass("runs as %s, with the service's environment", c.owner)
	}
	switch troubleOf(err) {
	case survey.NotFound:
		return check.Fail(err.Error(), "Add LSF's bin directory to sudo's secure_path"+example)
	case survey.UnknownUser:
		return check.Fail(err.Error(), "Create the user "+c.owner+" here and on the nodes, or name another in BsubSudoUser.")
	case survey.NoEnvironment:
		return check.Fail(err.Error(), "Have sudo keep LSF's variables with env_keep. "+profileFix)
	default:
		// sudo also asks for a password if it cannot find the command that a rule allows.
		return check.Fail(err.Error(),
			fmt.Sprintf("Let the service's user run %s as %s with NOPASSWD and SETENV, and put its directory in secure_path%s", name, c.owner, example))
	}
}

func (c *lsfCheckup) sudoBsub(ctx context.Context) check.Finding { return c.throughSudo(ctx, "bsub") }

func (c *lsfCheckup) sudoBtop(ctx context.Context) check.Finding {
	f := c.throughSudo(ctx, "btop")
	if f.Level == check.Failure {
		return check.Warn("without btop, pending jobs start in LSF's order and not by priority: "+f.Text, f.Fix)
	}
	return f
}

func (c *lsfCheckup) listJobs(ctx context.Context) check.Finding {
	n, err := c.site.CountJobs(ctx)
	switch trouble := troubleOf(err); {
	case err == nil:
		return check.Pass("answers; %s has %s", c.owner, english.Plural(n, "unfinished job", ""))
	case trouble == survey.NoEnvironment:
		return check.Fail(err.Error(), profileFix)
	case trouble == survey.NoJSON:
		return check.Fail(err.Error(), "Use a bjobs that has -o and -json: LSF 10.1 Fix Pack 2 or later, with no wrapper that drops them.")
	case ctx.Err() != nil:
		return check.Fail(err.Error(), "Ask LSF's administrator whether mbatchd is up. If it is merely slow, raise --timeout.")
	}
	return check.Fail(err.Error(), "Run lsid and bjobs -u "+c.owner+" on this host. If they fail too, show LSF's administrator these words.")
}

func (c *lsfCheckup) tryFields(ctx context.Context) check.Finding {
	switch fields, err := c.site.Fields(ctx); {
	case len(fields.Lacking) > 0:
		text := "bjobs lacks " + english.WordSeries(fields.Lacking, "and") + ", so waits and deaths are explained less well"
		if slices.Contains(fields.Lacking, "pend_reason") {
			return check.Warn(text+", and a job that fits no host pends for ever", "Declare the hosts' sizes, or set Limits.PendingTime. A later LSF has these fields.")
		}
		return check.Warn(text, "Install a later fix pack of LSF, or do without.")
	case err != nil:
		return check.Note("not known: %v", err)
	case !fields.Proven:
		return check.Note("not known until %s has had a job, such as that of --trial", c.owner)
	}
	return check.Pass("it has all that explain waits and deaths")
}

func (c *lsfCheckup) identify(ctx context.Context) check.Finding {
	if c.identity = c.site.Identity(ctx); c.identity.Cluster == "" {
		return check.Note("lsid does not name it")
	}
	return check.Pass("%s, on %s", c.identity.Cluster, c.identity.Product)
}

// mayKill goes by who is named as an administrator: only a job could prove it.
func (c *lsfCheckup) mayKill(ctx context.Context) check.Finding {
	self, owner := c.self, c.owner
	switch self {
	case owner:
		return check.Pass("%s owns the jobs", self)
	case "root":
		return check.Pass("root may kill the jobs of %s: through sudo, if LSF denies root", owner)
	}
	fix := `Run the service as root, as an LSF administrator, or as ` + owner + ` with LSF.SudoUser set to "".`
	switch names, told := c.site.Administrators(ctx); {
	case slices.Contains(names, self):
		return check.Pass("%s is an LSF administrator", self)
	case c.usesSudo() && c.site.TrySudo(ctx, "bkill") == nil:
		return check.Pass("%s may run bkill as %s through sudo", self, owner)
	case !told:
		return check.Warn(fmt.Sprintf("lsclusters does not say whether %s is an LSF administrator, as it must be to kill the jobs of %s", self, owner), fix)
	}
	if names, _ := c.site.QueueAdministrators(ctx); slices.Contains(names, self) {
		return check.Warn(fmt.Sprintf("%s may kill the jobs of %s only in the queues that it administers", self, owner), fix)
	}
	return check.Fail(fmt.Sprintf("%s is no LSF administrator, so it cannot kill the jobs of %s", self, owner), fix)
}

func (c *lsfCheckup) comparePerSlot(ctx context.Context) check.Finding {
	c.parameters = c.site.Parameters(ctx)
	switch setting, multiplies := cmp.Or(c.options.MemoryPerSlot, lsf.PerSlotNo), c.parameters.PerSlot; {
	case !c.parameters.Told:
		return check.Note("bparams does not say whether LSF multiplies reservations by the number of CPUs; MemoryPerSlot is %s", setting)
	case multiplies && setting == lsf.PerSlotNo:
		return check.Warn("LSF multiplies reservations by the number of CPUs here, so a job of 8 CPUs would reserve 8 times its memory",
			"Set LSF.MemoryPerSlot to reservation or, if -M counts per slot too, to all.")
	case !multiplies && setting == lsf.PerSlotReservation:
		return check.Warn("LSF.MemoryPerSlot divides reservations, but bparams does not show that LSF multiplies them, so jobs may reserve too little",
			"Set LSF.MemoryPerSlot to auto, unless a hook of this site multiplies them.")
	case multiplies:
		return check.Pass("LSF multiplies reservations by the number of CPUs, and they are divided to match")
	}
	return check.Pass("LSF reserves memory once for each job")
}

// queuesInUse returns each queue that the arguments name, and the default one
// unless every job names another.
func (c *lsfCheckup) queuesInUse() []string {
	names := strings.Fields(strings.Join(c.given("-q"), " "))
	alwaysNamed := slices.Contains(slices.Concat(c.options.Template, c.options.ExtraArguments), "-q")
	// Of several default queues, LSF goes on to the next if one refuses.
	if usual := c.parameters.DefaultQueues; !alwaysNamed && len(usual) == 1 {
		names = append(names, usual[0])
	}
	names = slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "%") })
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *lsfCheckup) tryQueues(ctx context.Context) {
	names := c.queuesInUse()
	if len(names) == 0 || ctx.Err() != nil {
		return
	}
	ctx, cancel := c.Deadline(ctx)
	defer cancel()
	queues, err := c.site.Queues(ctx)
	if err != nil {
		c.Add("Queues", check.Warn("cannot look for "+english.WordSeries(names, "and")+": "+err.Error(),
			"Put bqueues on the PATH, or send a job with --trial."))
		return
	}
	for _, name := range names {
		c.Add("Queue "+name, judgeQueue(name, queues))
	}
}

func judgeQueue(name string, queues []survey.Queue) check.Finding {
	var all []string
	for _, q := range queues {
		all = append(all, q.Name)
	}
	switch i := slices.Index(all, name); {
	case i < 0:
		return check.Fail("LSF has no such queue", "After -q, name one that it has: "+strings.Join(all, ", ")+".")
	case queues[i].Closed:
		return check.Fail("it is closed, and refuses jobs", "Name another after -q, or have LSF's administrator run: badmin qopen "+name)
	case queues[i].Inactive:
		return check.Warn("it is inactive: it takes jobs and starts none", "Wait for its run window, or have LSF's administrator run: badmin qact "+name)
	}
	return check.Pass("open and active")
}

func tryHosts(ctx context.Context, cluster dispatch.Sizer, key string) check.Finding {
	fix := "Declare the hosts' sizes under " + key + "."
	hosts, err := cluster.Hosts(ctx)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return check.Warn(`there is no lshosts, so LSF's "no suitable hosts" gets a container cancelled even when the cluster is merely busy`, fix)
	case err != nil:
		return check.Warn("not known, so a job that fits no host pends for ever: "+err.Error(), fix)
	}
	var most dispatch.Size
	unknown := 0
	for _, host := range hosts {
		most.CPUs, most.Memory = max(most.CPUs, host.CPUs), max(most.Memory, host.Memory)
		if host.CPUs == dispatch.Unknown || host.Memory == dispatch.Unknown {
			unknown++
		}
	}
	count := english.Plural(len(hosts), "host", "")
	if unknown > 0 {
		return check.Warn(fmt.Sprintf("lshosts gives no size for %d of %s, so a job that fits only those is cancelled if they stay down for UnknownHostGrace", unknown, count), fix)
	}
	return check.Pass("%s, with up to %d CPUs and %s; if the cluster can add larger ones, declare %s", count, most.CPUs, units.FormatSize(most.Memory), key)
}
