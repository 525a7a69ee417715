package fakelsf

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// submission is what bsub asked for, beyond what Job shows.
type submission struct {
	need            need
	selects         expression
	priority        int
	hardMemoryLimit bool
	rerunnable      bool
	submitDir       string
	options         optionList
}

const (
	volclavaOptions = "J: q: n: R: M: D: W: o: oo: e: eo: cwd: m: sp: pack: H r" +
		" P: G: u: L: c: C: F: S: v: B N x" + // These change nothing.
		" w: b: E: i: I Ip Is K" // These are refused.
	ibmOptions = volclavaOptions + " Jd: g: gpu: env: rn We: app: sla: U: Lp: ul"

	maxName = 4094
)

var notSimulated = []string{"w", "b", "E", "i", "I", "Ip", "Is", "K"}

func bsubOptions(d Dialect) string {
	if d == Volclava {
		return volclavaOptions
	}
	return ibmOptions
}

func (c *Cluster) bsub(r *request) Result {
	opts, command, err := parseOptions(r.Args[1:], bsubOptions(c.opts.Dialect))
	if err == nil && opts.has("pack") && r.trouble == "" {
		return c.pack(r, opts.get("pack"))
	}
	script := commandLine(command)
	if err == nil && len(command) == 0 {
		script = r.Stdin
		opts, err = c.withDirectives(opts, script)
	}
	if err != nil {
		return r.usage(err)
	}
	return c.submit(r, opts, script)
}

// commandLine joins a command for the shell. An argument that holds white
// space stays one word; the shell sees the rest as it is.
func commandLine(command []string) string {
	quoted := slices.Clone(command)
	for i, arg := range command {
		if i > 0 && (arg == "" || strings.ContainsAny(arg, " \t\n")) {
			quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// withDirectives adds the options of #BSUB lines that the command line lacks.
func (c *Cluster) withDirectives(opts optionList, script string) (optionList, error) {
	var all optionList
	for line := range strings.Lines(script) {
		if text, ok := strings.CutPrefix(line, "#BSUB"); ok {
			found, _, err := parseOptions(splitWords(text), bsubOptions(c.opts.Dialect))
			if err != nil {
				return nil, err
			}
			all = append(all, slices.DeleteFunc(found, func(o option) bool { return opts.has(o.name) })...)
		}
	}
	return append(all, opts...), nil
}

func refusal(why string) Result { return failure("%s. Job not submitted.", why) }

func (c *Cluster) submit(r *request, opts optionList, script string) Result {
	switch f := r.fault; {
	case r.trouble != "":
		return refusal(r.trouble)
	case f.Kind == Esub:
		return refusal(f.lines("Jobs on this cluster must name a project with -P") + "Request aborted by esub")
	case f.Kind == RefuseExitZero:
		return Result{Stdout: refusal(cmp.Or(f.Text, "Reservation is not valid for this job")).Stderr}
	}
	j, err := c.newJob(r, opts, script)
	if err == nil {
		err = c.checkLimits(j)
	}
	if err != nil {
		return refusal(err.Error())
	}
	if r.threshold = c.threshold(r); r.threshold != "" {
		return refusal(r.threshold + ": Pending job threshold reached")
	}
	if j.ID = c.takeID(); j.ID == 0 {
		return refusal("No job Id can be used now")
	}
	switch {
	case r.fault.Kind == Lie:
	case opts.has("H"):
		c.admit(j, Held)
	default:
		c.admit(j, Pending)
		c.enqueue(j)
	}
	which := "default queue"
	if opts.has("q") {
		which = "queue"
	}
	line := fmt.Sprintf("Job <%d> is submitted to %s <%s>.\n", j.ID, which, j.queue.Name)
	switch {
	case getenv(r.Env, "BSUB_QUIET") != "":
		return Result{}
	case getenv(r.Env, "BSUB_STDERR") != "":
		return Result{Stderr: line}
	}
	return Result{Stdout: line}
}

// threshold returns whose limit on pending jobs is reached, if anyone's.
func (c *Cluster) threshold(r *request) string {
	switch perUser := c.opts.MaxPendingPerUser; {
	case r.fault.Kind == PendingLimit || perUser > 0 && c.pendingByUser[r.User] >= perUser:
		return "User <" + r.User + ">"
	case c.opts.MaxPending > 0 && c.pending >= c.opts.MaxPending:
		return "System"
	}
	return ""
}

func (c *Cluster) newJob(r *request, opts optionList, script string) (*job, error) {
	j := &job{
		Job: Job{
			User: r.User, Args: slices.Clone(r.Args), Script: script,
			Env: unsetenv(slices.Clone(r.Env), "PWD", "TERM"),
		},
		queue: c.queues[0],
		submission: &submission{
			need: need{user: r.User, slots: 1}, priority: c.opts.MaxUserPriority / 2,
			submitDir: r.Dir, options: opts,
		},
	}
	for _, o := range opts {
		if err := c.applyOption(j, o); err != nil {
			return nil, err
		}
	}
	if strings.TrimSpace(script) == "" {
		return nil, words("No command is specified")
	}
	if j.Name == "" {
		j.Name = fmt.Sprintf("%.*s", maxName, j.command())
	}
	j.need.queue = j.queue
	j.MemoryLimitMiB *= int64(times(c.opts.PerSlotMemory, j.need.slots))
	j.MemoryLimitMiB = cmp.Or(j.MemoryLimitMiB, j.queue.MaxMemoryMiB)
	j.RunLimit = cmp.Or(j.RunLimit, j.queue.MaxRunTime)
	return j, nil
}

// command returns the script as LSF shows it, on one line.
func (j *job) command() string { return strings.ReplaceAll(strings.TrimSpace(j.Script), "\n", ";") }

func (c *Cluster) applyOption(j *job, o option) error {
	ok, complaint := true, ""
	switch o.name {
	case "J":
		if strings.Contains(o.value, "[") {
			return words("fakelsf does not simulate job arrays")
		}
		j.Name, ok, complaint = o.value, o.value != "" && len(o.value) <= maxName, "Bad job name"
	case "q":
		j.queue = c.queue(o.value)
		ok, complaint = j.queue != nil, o.value+": No such queue"
	case "n":
		least, _, _ := strings.Cut(o.value, ",")
		j.need.slots, ok = parseCount(least, 1)
		complaint = "Bad argument for option -n"
	case "m":
		for name := range strings.FieldsSeq(o.value) {
			if c.hostByName[name] == nil {
				return words(name + ": Bad host name, host group name or cluster name")
			}
		}
		j.need.hosts = o.value
	case "R":
		return c.applyRequirement(j, o.value)
	case "gpu":
		return c.requireGPUs(j.submission, o.value)
	case "M":
		var size string
		size, j.hardMemoryLimit = strings.CutSuffix(o.value, "!")
		mib, isSize := c.parseSize(size, c.opts.Unit)
		unit := unitMiB(c.opts.Unit)
		j.MemoryLimitMiB = int64(math.Ceil(math.Ceil(mib/unit) * unit))
		ok, complaint = isSize && mib > 0, o.value+": MEMLIMIT value should be a positive integer"
	case "D":
		mib, isSize := c.parseSize(o.value, "KB")
		_, notBare := strconv.Atoi(o.value)
		ok = isSize && mib > 0 && (notBare == nil || !c.opts.Quirks.NoDataLimitSuffix)
		complaint = o.value + ": DATALIMIT value should be a positive integer"
	case "W":
		j.RunLimit, ok = parseMinutes(o.value)
		complaint = o.value + ": Bad RUNLIMIT specification"
	case "We":
		_, ok = parseMinutes(o.value)
		complaint = o.value + ": Bad estimated run time specification"
	case "sp":
		if c.opts.MaxUserPriority == 0 {
			return words("Job priority control undefined")
		}
		j.priority, ok = parseCount(o.value, 1)
		ok, complaint = ok && j.priority <= c.opts.MaxUserPriority, "Bad user priority"
	case "g":
		ok, complaint = strings.HasPrefix(o.value, "/") && len(o.value) <= 512, "Bad job group name"
	case "r", "rn":
		j.rerunnable = o.name == "r"
	case "env":
		j.Env = chooseEnv(j.Env, o.value)
	default:
		ok, complaint = !slices.Contains(notSimulated, o.name), "fakelsf does not simulate -"+o.name
	}
	if !ok {
		return words(complaint)
	}
	return nil
}

func (c *Cluster) applyRequirement(j *job, text string) error {
	if !c.volclava() {
		return c.require(j.submission, text)
	}
	others := slices.ContainsFunc(j.options, func(o option) bool { return o.name == "R" && o.value != text })
	if others || c.require(j.submission, text) != nil {
		return badRequirement
	}
	return nil
}

// parseMinutes reads [hours:]minutes.
func parseMinutes(text string) (time.Duration, bool) {
	hourText, minuteText, ok := strings.Cut(text, ":")
	if !ok {
		hourText, minuteText = "0", text
	}
	hours, hoursOK := parseCount(hourText, 0)
	minutes, minutesOK := parseCount(minuteText, 0)
	d := time.Duration(hours*60+minutes) * time.Minute
	return d, hoursOK && minutesOK && d > 0
}

// chooseEnv applies -env, such as "all, ~SECRET" or "A, B=1".
func chooseEnv(env []string, spec string) []string {
	var chosen []string
	for item := range strings.SplitSeq(spec, ",") {
		switch item = strings.TrimSpace(item); {
		case item == "all":
			chosen = slices.Clone(env)
		case strings.HasPrefix(item, "~"):
			chosen = unsetenv(chosen, item[1:])
		case strings.Contains(item, "="):
			chosen = setenv(chosen, item)
		case item != "none" && getenv(env, item) != "":
			chosen = setenv(chosen, item+"="+getenv(env, item))
		}
	}
	return chosen
}

func (c *Cluster) checkLimits(j *job) error {
	q := j.queue
	switch {
	case j.User == "root" && c.opts.Quirks.RefuseRoot:
		return words("User permission denied")
	case !allows(q.Users, j.User):
		return words(q.Name + ": User cannot use the queue")
	case q.Closed:
		return words(q.Name + ": Queue has been closed")
	case q.MaxCPUs > 0 && j.need.slots > q.MaxCPUs, c.volclava() && j.need.slots > c.totalSlots():
		return words("Too many processors requested")
	case q.MaxMemoryMiB > 0 && j.MemoryLimitMiB > q.MaxMemoryMiB:
		return words("MEMLIMIT: Cannot exceed queue's hard limit(s)")
	case q.MaxRunTime > 0 && j.RunLimit > q.MaxRunTime:
		return words("RUNLIMIT: Cannot exceed queue's hard limit(s)")
	}
	return nil
}

func (c *Cluster) totalSlots() (n int) {
	for _, h := range c.hosts {
		n += h.CPUs
	}
	return n
}

// pack submits a job for each line of a file, up to the first that is refused.
func (c *Cluster) pack(r *request, file string) Result {
	file = inDir(r.Dir, file)
	// Reading a pipe or a device would block the cluster.
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return refusal(file + ": Cannot read the pack file")
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return refusal(err.Error())
	}
	var out strings.Builder
	var result Result
	parsed, submitted := 0, 0
	for i, line := range strings.Split(string(data), "\n") {
		args := splitWords(line)
		if len(args) == 0 {
			continue
		}
		parsed++
		one := *r
		one.Args = append([]string{"bsub"}, args...)
		opts, command, err := parseOptions(args, bsubOptions(c.opts.Dialect))
		if err != nil {
			one.trouble = err.Error()
		}
		answer := c.submit(&one, opts, commandLine(command))
		if answer.Exit != 0 {
			result = failure("Line#%d %s", i+1, strings.TrimSpace(answer.Stderr))
			break
		}
		submitted++
		fmt.Fprintf(&out, "Line#%d %s", i+1, answer.Stdout)
	}
	fmt.Fprintf(&out, "%d lines parsed, %d jobs submitted, %d errors found.\n", parsed, submitted, parsed-submitted)
	if result.Stdout = out.String(); c.volclava() {
		result.Exit = 0
	}
	return result
}
