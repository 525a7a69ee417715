package fakelsf

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

const (
	volclavaOptions = "J: Jd: q: n: R: M: D: W: o: e: i: m: sp: pack: w: H K r" +
		" P: u: L: c: C: F: S: v: B N x" + // These change nothing.
		" b: E: I Ip Is" // These are refused.
	ibmOptions = volclavaOptions + " oo: eo: cwd: G: g: gpu: env: rn We: app: sla: U: Lp: ul"

	maxName = 4094
)

var notSimulated = []string{"b", "E", "I", "Ip", "Is"}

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
	if c.volclava() && err != nil && slices.Contains(r.Args, "-rn") {
		err = words("option cannot have an argument -- r")
	}
	if err != nil {
		return c.usage(r, err)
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
	for _, line := range c.scriptLines(script) {
		if text, ok := cutDirective(line); ok {
			found, _, err := parseOptions(splitWords(text), bsubOptions(c.opts.Dialect))
			if err != nil {
				return nil, err
			}
			all = append(all, slices.DeleteFunc(found, func(o option) bool { return opts.has(o.name) })...)
		}
	}
	return append(all, opts...), nil
}

// cutDirective returns what follows #BSUB. White space may stand around the #.
func cutDirective(line string) (string, bool) {
	comment, isComment := strings.CutPrefix(strings.TrimLeft(line, " \t"), "#")
	text, isDirective := strings.CutPrefix(strings.TrimLeft(comment, " \t"), "BSUB")
	return text, isComment && isDirective
}

// scriptLines splits a script as bsub does. volclava reads a long line in
// pieces, and takes each for a line.
func (c *Cluster) scriptLines(script string) (lines []string) {
	const piece = 5119
	for line := range strings.Lines(script) {
		for ; c.volclava() && len(line) > piece; line = line[piece:] {
			lines = append(lines, line[:piece])
		}
		lines = append(lines, line)
	}
	return lines
}

// withDefaults adds the options that bsub takes from variables when they are not given.
func withDefaults(opts optionList, env []string) optionList {
	for _, d := range [][2]string{{"q", "LSB_DEFAULTQUEUE"}, {"P", "LSB_DEFAULTPROJECT"}, {"G", "LSB_DEFAULT_USERGROUP"}} {
		if value := getenv(env, d[1]); value != "" && !opts.has(d[0]) {
			opts = append(slices.Clip(opts), option{d[0], value})
		}
	}
	return opts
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
	opts = withDefaults(opts, r.Env)
	jobs, err := c.newJobs(r, opts, script)
	if err == nil {
		err = c.checkLimits(jobs[0])
	}
	if err != nil {
		return refusal(err.Error())
	}
	if r.threshold = c.threshold(r); r.threshold != "" {
		return refusal(r.threshold + ": Pending job threshold reached")
	}
	j := jobs[0]
	if j.ID = c.takeID(); j.ID == 0 {
		return refusal("No job Id can be used now")
	}
	if r.fault.Kind != Lie {
		r.submitted = j
		for _, element := range jobs {
			element.ID = j.ID
			c.admit(element, cmp.Or(when(opts.has("H"), Held), Pending))
			c.enqueue(element)
		}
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

func (c *Cluster) checkLimits(j *job) error {
	q := j.queue
	switch {
	case j.User == "root" && c.opts.Quirks.RefuseRoot:
		return words("User permission denied")
	case !allows(q.Users, j.User):
		return words(q.Name + ": User cannot use the queue")
	case q.Closed:
		return words(q.Name + ": Queue has been closed")
	case q.MaxCPUs > 0 && j.need.slots > q.MaxCPUs:
		return words("Too many processors requested")
	case q.MaxMemoryMiB > 0 && j.MemoryLimitMiB > q.MaxMemoryMiB:
		return words("MEMLIMIT: Cannot exceed queue's hard limit(s)")
	case q.MaxRunTime > 0 && j.RunLimit > q.MaxRunTime:
		return words("RUNLIMIT: Cannot exceed queue's hard limit(s)")
	}
	return nil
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

// await is bsub -K: it waits for the job's end, and exits as the job did.
func (k *call) await(j *job, accepted Result) Result {
	k.print(accepted)
	k.print(Result{Stderr: "<<Waiting for dispatch ...>>\n"})
	if !k.wait(forever, j.ended) {
		return Result{Exit: abandoned}
	}
	r := Result{Stderr: "<<Job is finished>>\n"}
	if j.Status == Exited {
		r.Exit = cmp.Or(j.ExitCode, 126)
	}
	return r
}
