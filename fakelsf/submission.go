package fakelsf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// submission is what bsub asked for, beyond what Job shows.
type submission struct {
	need            need
	selects         expression
	licences        map[string]int
	place           int // In its array, from 0.
	priority        int
	hardMemoryLimit bool
	rerunnable      bool
	submitDir       string
	options         optionList
	dependency      *dependency
	dependents      []*job
	ended           chan struct{} // For bsub -K.
}

// newJob makes a plain job, or the element at a place in its array, from 0.
func (c *Cluster) newJob(r *request, opts optionList, script string, place int) (*job, error) {
	j := &job{
		Job: Job{
			User: r.User, Args: slices.Clone(r.Args), Script: script, Umask: r.Umask,
			Env: unsetenv(slices.Clone(r.Env), "PWD", "TERM"),
		},
		queue: c.queues[0],
		submission: &submission{
			need: need{user: r.User, slots: 1}, priority: c.opts.MaxUserPriority / 2,
			submitDir: r.Dir, options: opts, place: place,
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

func (c *Cluster) applyOption(j *job, o option) (err error) {
	ok, complaint := true, ""
	switch o.name {
	case "J":
		j.Name, ok, complaint = o.value, o.value != "" && len(o.value) <= maxName, "Bad job name"
	case "q":
		j.queue = c.queue(o.value)
		ok, complaint = j.queue != nil, o.value+": No such queue"
	case "n":
		least, _, _ := strings.Cut(o.value, ",")
		j.need.slots, ok = parseCount(least, 1)
		complaint = "Bad argument for option -n"
		if _, err := strconv.Atoi(least); err == nil && c.volclava() {
			complaint = "The number of processors must be a positive integer"
		}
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
		limit := cmp.Or(when(c.volclava(), "MEMLIMT"), "MEMLIMIT") // volclava's own spelling.
		ok, complaint = isSize && mib > 0, o.value+": "+limit+" value should be a positive integer"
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
		j.priority, err = c.parsePriority(o.value)
	case "g":
		ok, complaint = strings.HasPrefix(o.value, "/") && len(o.value) <= 512, "Bad job group name"
	case "w":
		j.dependency, err = c.parseDependency(j, o.value)
	case "K":
		j.ended = make(chan struct{})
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
	return err
}

func (c *Cluster) parsePriority(text string) (int, error) {
	switch n, ok := parseCount(text, 1); {
	case c.opts.MaxUserPriority == 0:
		return 0, words("Job priority control undefined")
	case !ok || n > c.opts.MaxUserPriority:
		return 0, words("Bad user priority")
	default:
		return n, nil
	}
}

func (c *Cluster) applyRequirement(j *job, text string) error {
	if !c.volclava() {
		return c.require(j.submission, text)
	}
	if slices.ContainsFunc(j.options, func(o option) bool { return o.name == "R" && o.value != text }) {
		return words("Invalid syntax; the -R option was used more than once.\n")
	}
	if c.require(j.submission, text) != nil {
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
