package lsf

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
)

const helpProfile = "Load LSF's conf/profile.lsf first. The service's unit loads the one that LSF_PROFILE names in its environment file."

func init() { check.LSF = checkBackend }

func checkBackend(ctx context.Context, backend dispatch.Backend, run *check.Run, sample dispatch.Submission) (answered bool) {
	b := backend.(*Backend)
	// With one try, a command says why LSF is down instead of waiting for it.
	c := &checker{report: run, sample: sample, Backend: &Backend{
		user: b.user, self: b.self, sudo: b.sudo, env: submitEnv(b.env, nil), runner: b.runner, logger: b.logger,
	}}
	c.site.Store(&site{templates: b.site.Load().templates})
	answered = !run.Offline && c.checkCluster(ctx)
	c.checkArguments(ctx)
	return answered
}

// checker is one call of [check.LSF].
type checker struct {
	*Backend
	report *check.Run
	sample dispatch.Submission
	// params is what bparams printed, if it did.
	params string
	// relative names this scheduler, if it is an open relative of LSF.
	relative string
}

func (c *checker) ask(ctx context.Context, argv ...string) result {
	return c.run(ctx, command{argv: argv})
}

func (c *checker) checkCluster(ctx context.Context) bool {
	probe := func(topic string, try func(context.Context) check.Finding) bool {
		return c.report.Probe(ctx, topic, try)
	}
	if !probe("Commands", c.findCommands) {
		return false
	}
	if c.sudo != nil && probe("sudo bsub", c.sudoBsub) {
		probe("sudo btop", c.sudoBtop)
	}
	if !probe("bjobs", c.listJobs) {
		return false
	}
	probe("Fields of bjobs", c.tryFields)
	probe("Cluster", c.identify)
	probe("Right to kill", c.mayKill)
	if c.user == "root" {
		c.report.Add("Submit user", check.Warn("jobs would be submitted as root, which most sites refuse",
			"Run the service as an ordinary user or, with Arvados, set BsubSudoUser."))
	}
	probe("Memory per slot", c.comparePerSlot)
	c.checkQueues(ctx)
	return true
}

func (c *checker) findCommands(context.Context) check.Finding {
	path, names := getenv(c.env, "PATH"), []string{"bsub", "bjobs", "bkill"}
	if c.sudo != nil {
		names[0] = "sudo" // It has a path of its own for bsub.
	}
	var missing, dirs []string
	for _, name := range names {
		if program, err := lookPath(path, name); err != nil {
			missing = append(missing, name)
		} else if dir := filepath.Dir(program); !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	fix := helpProfile
	switch {
	case missing == nil:
		return check.Pass("%s are in %s", english.WordSeries(names, "and"), english.WordSeries(dirs, "and"))
	case slices.Equal(missing, []string{"sudo"}):
		fix = `Install sudo, or run the service as ` + c.user + ` and set LSF.SudoUser to "".`
	}
	return check.Fail(fmt.Sprintf("no %s on the PATH, which is %q", english.WordSeries(missing, "or"), path), fix)
}

// throughSudo runs a command as the service does, but only for its version.
// It returns a finding with a fix if the command could not be started so.
func (c *checker) throughSudo(ctx context.Context, name string) check.Finding {
	const example = ", as /usr/share/lsf-dispatch/examples/sudoers does."
	r := c.ask(ctx, slices.Concat(c.sudo, []string{name, "-V"})...)
	said, fix := r.words(), ""
	switch {
	case r.succeeded():
	case r.missing(), notFound.MatchString(said):
		fix = "Add LSF's bin directory to sudo's secure_path" + example
	case strings.Contains(said, "unknown user"):
		fix = "Create the user " + c.user + " here and on the nodes, or name another in BsubSudoUser."
	case brokenClient.MatchString(said):
		fix = "Have sudo keep LSF's variables with env_keep. " + helpProfile
	case sudoRefused.MatchString(said), r.err != nil, r.exit == 1 && strings.Contains(said, "sudo:"):
		// sudo also asks for a password if it cannot find the command that a rule allows.
		fix = fmt.Sprintf("Let the service's user run %s as %s with NOPASSWD and SETENV, and put its directory in secure_path%s", name, c.user, example)
	}
	if fix != "" {
		return check.Fail(r.failure().Error(), fix)
	}
	return check.Pass("runs as %s, with the service's environment", c.user)
}

func (c *checker) sudoBsub(ctx context.Context) check.Finding { return c.throughSudo(ctx, "bsub") }

func (c *checker) sudoBtop(ctx context.Context) check.Finding {
	f := c.throughSudo(ctx, "btop")
	if f.Level == check.Failure {
		return check.Warn("without btop, pending jobs start in LSF's order and not by priority: "+f.Text, f.Fix)
	}
	return f
}

func (c *checker) listJobs(ctx context.Context) check.Finding {
	jobs, err := c.List(ctx)
	if err == nil {
		return check.Pass("answers; %s has %s", c.user, english.Plural(len(jobs), "unfinished job", ""))
	}
	said := err.Error()
	switch {
	case brokenClient.MatchString(said):
		return check.Fail(said, helpProfile)
	case usage.MatchString(said), strings.Contains(said, "no list of jobs"):
		return check.Fail(said, "Use a bjobs that has -o and -json: LSF 10.1 Fix Pack 2 or later, with no wrapper that drops them.")
	case ctx.Err() != nil:
		return check.Fail(said, "Ask LSF's administrator whether mbatchd is up. If it is merely slow, raise --timeout.")
	}
	return check.Fail(said, "Run lsid and bjobs -u "+c.user+" on this host. If they fail too, show LSF's administrator these words.")
}

// tryFields asks for every field that we use. Some versions object to a field
// only when they have a job to show, so finished ones are listed too if need be.
func (c *checker) tryFields(ctx context.Context) check.Finding {
	jobs, err := c.bjobs(ctx, inspectFields, nil)
	if err == nil && len(jobs) == 0 {
		jobs, err = c.bjobs(ctx, inspectFields, []string{"-a"})
	}
	usable := c.site.Load().fields.usable(inspectFields)
	lacking := slices.DeleteFunc(slices.Clone(inspectFields), func(field string) bool { return slices.Contains(usable, field) })
	switch {
	case len(lacking) > 0:
		text := "bjobs lacks " + english.WordSeries(lacking, "and") + ", so waits and deaths are explained less well"
		if slices.Contains(lacking, "pend_reason") {
			return check.Warn(text+", and a job that fits no host pends for ever", "Declare the hosts' sizes, or set Limits.PendingTime. A later LSF has these fields.")
		}
		return check.Warn(text, "Install a later fix pack of LSF, or do without.")
	case err != nil:
		return check.Note("not known: %v", err)
	case len(jobs) == 0:
		return check.Note("not known until %s has had a job, such as that of --trial", c.user)
	}
	return check.Pass("it has all that explain waits and deaths")
}

var (
	clusterName    = regexp.MustCompile(`My cluster name is (\S+)`)
	productLine    = words(`(?m)^.*(LSF.*\d+\.\d+|(volclava|openlava)).*$`)
	administrators = words(`(?m)^\s*(?:LSF )?administrators:(.*)`)
)

func (c *checker) identify(ctx context.Context) check.Finding {
	r := c.ask(ctx, "lsid")
	name, product := clusterName.FindStringSubmatch(r.stdout), productLine.FindStringSubmatch(r.stdout)
	if name == nil || product == nil {
		return check.Note("lsid does not name it")
	}
	c.relative = product[2]
	return check.Pass("%s, on %s", name[1], strings.TrimSpace(product[0]))
}

// mayKill goes by who is named as an administrator: only a job could prove it.
func (c *checker) mayKill(ctx context.Context) check.Finding {
	self := c.self
	if self == "" {
		var err error
		if self, err = currentUser(); err != nil {
			self = fmt.Sprint("user ", os.Getuid())
		}
	}
	switch self {
	case c.user:
		return check.Pass("%s owns the jobs", self)
	case "root":
		return check.Pass("root may kill the jobs of %s: through sudo, if LSF denies root", c.user)
	}
	listed := func(argv ...string) (found, told bool) {
		lists := administrators.FindAllStringSubmatch(c.ask(ctx, argv...).stdout, -1)
		return slices.ContainsFunc(lists, func(m []string) bool { return slices.Contains(strings.Fields(m[1]), self) }), lists != nil
	}
	fix := `Run the service as root, as an LSF administrator, or as ` + c.user + ` with LSF.SudoUser set to "".`
	found, told := listed("lsclusters", "-l")
	switch {
	case found:
		return check.Pass("%s is an LSF administrator", self)
	case c.sudo != nil && c.ask(ctx, slices.Concat(c.sudo, []string{"bkill", "-V"})...).succeeded():
		return check.Pass("%s may run bkill as %s through sudo", self, c.user)
	case !told:
		return check.Warn(fmt.Sprintf("lsclusters does not say whether %s is an LSF administrator, as it must be to kill the jobs of %s", self, c.user), fix)
	}
	if found, _ := listed("bqueues", "-l"); found {
		return check.Warn(fmt.Sprintf("%s may kill the jobs of %s only in the queues that it administers", self, c.user), fix)
	}
	return check.Fail(fmt.Sprintf("%s is no LSF administrator, so it cannot kill the jobs of %s", self, c.user), fix)
}

func (c *checker) comparePerSlot(ctx context.Context) check.Finding {
	c.params, _ = c.parameters(ctx) // Without them, it is not known.
	setting, found := c.site.Load().perSlot, perSlotIn(c.params)
	switch {
	case c.params == "":
		return check.Note("bparams does not say whether LSF multiplies reservations by the number of CPUs; MemoryPerSlot is %s", setting)
	case found == PerSlotReservation && setting == PerSlotNo:
		return check.Warn("LSF multiplies reservations by the number of CPUs here, so a job of 8 CPUs would reserve 8 times its memory",
			"Set LSF.MemoryPerSlot to reservation or, if -M counts per slot too, to all.")
	case found == PerSlotNo && setting == PerSlotReservation:
		return check.Warn("LSF.MemoryPerSlot divides reservations, but bparams does not show that LSF multiplies them, so jobs may reserve too little",
			"Set LSF.MemoryPerSlot to auto, unless a hook of this site multiplies them.")
	case found == PerSlotReservation:
		return check.Pass("LSF multiplies reservations by the number of CPUs, and they are divided to match")
	}
	return check.Pass("LSF reserves memory once for each job")
}

var defaultQueues = words(`(?m)^\s*(?:DEFAULT_QUEUE *=|Default Queues?:)(.*)`)

// checkQueues tries each queue that the arguments name, and the default one
// unless every job names another.
func (c *checker) checkQueues(ctx context.Context) {
	names := strings.Fields(strings.Join(c.given("-q"), " "))
	if t := c.site.Load(); !slices.Contains(slices.Concat(t.main.sources(), t.extra.sources()), "-q") {
		usual := getenv(c.env, "LSB_DEFAULTQUEUE")
		if match := defaultQueues.FindStringSubmatch(c.params); match != nil {
			usual = cmp.Or(usual, match[1])
		}
		// LSF goes on to the next default queue if one refuses.
		if candidates := strings.Fields(usual); len(candidates) == 1 {
			names = append(names, candidates[0])
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "%") })
	if slices.Sort(names); len(names) == 0 || ctx.Err() != nil {
		return
	}
	ctx, cancel := c.report.Deadline(ctx)
	defer cancel()
	r := c.ask(ctx, "bqueues", "-w")
	at, rows := table(r.stdout, "queue_name", "status")
	if !r.succeeded() || at == nil {
		c.report.Add("Queues", check.Warn("cannot look for "+english.WordSeries(slices.Compact(names), "and")+": "+r.failure().Error(),
			"Put bqueues on the PATH, or send a job with --trial."))
		return
	}
	status, all := map[string]string{}, []string{}
	for _, row := range rows {
		if len(row) > slices.Max(at) {
			status[row[at[0]]], all = row[at[1]], append(all, row[at[0]])
		}
	}
	for _, name := range slices.Compact(names) {
		f := check.Pass("open and active")
		switch state, exists := status[name]; {
		case !exists:
			f = check.Fail("LSF has no such queue", "After -q, name one that it has: "+strings.Join(all, ", ")+".")
		case strings.HasPrefix(state, "Closed"):
			f = check.Fail("it is closed, and refuses jobs", "Name another after -q, or have LSF's administrator run: badmin qopen "+name)
		case strings.Contains(state, "Inact"):
			f = check.Warn("it is inactive: it takes jobs and starts none", "Wait for its run window, or have LSF's administrator run: badmin qact "+name)
		}
		c.report.Add("Queue "+name, f)
	}
}
