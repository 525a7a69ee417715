package fakelsf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const timeLayout = "Jan _2 15:04"

var exitReasons = map[string]string{
	"TERM_OWNER":           "job killed by owner",
	"TERM_ADMIN":           "job killed by root or an LSF administrator",
	"TERM_FORCE_OWNER":     "job killed by owner without time for cleanup",
	"TERM_FORCE_ADMIN":     "job killed by root or LSF administrator without time for cleanup",
	"TERM_BUCKET_KILL":     "job killed with bkill -b",
	"TERM_RUNLIMIT":        "job killed after reaching LSF run time limit",
	"TERM_MEMLIMIT":        "job killed after reaching LSF memory usage limit",
	"TERM_CPULIMIT":        "job killed after reaching LSF CPU usage limit",
	"TERM_EXTERNAL_SIGNAL": "job killed by a signal external to LSF",
	"TERM_DEADLINE":        "job killed after deadline expires",
	"TERM_LOAD":            "job killed after load exceeds threshold",
	"TERM_PREEMPT":         "job killed after preemption",
	"TERM_RC":              "job killed after its cloud host was reclaimed",
	"TERM_REQUEUE_RC":      "job killed and requeued after its cloud host was reclaimed",
	"TERM_CHKPNT":          "job killed after checkpointing",
	"TERM_CWD_NOTEXIST":    "current working directory is not accessible or does not exist on the execution host",
	"TERM_ZOMBIE":          "job exited while LSF is not available",
}

// exitReasonText adds LSF's words to a keyword, unless it has some.
func exitReasonText(reason string) string {
	if reason == "" || strings.Contains(reason, ":") {
		return reason
	}
	return reason + ": " + cmp.Or(exitReasons[reason], "job killed by LSF")
}

// jobFields are the fields of bjobs -o that the job alone decides.
var jobFields = map[string]func(row) string{
	"jobid":           func(r row) string { return strconv.Itoa(r.ID) },
	"jobindex":        func(r row) string { return strconv.Itoa(r.Index) },
	"stat":            func(r row) string { return string(r.status) },
	"user":            func(r row) string { return r.User },
	"queue":           func(r row) string { return r.Queue },
	"job_name":        func(r row) string { return r.Name },
	"job_description": func(r row) string { return r.options.get("Jd") },
	"job_group":       func(r row) string { return r.options.get("g") },
	"job_priority":    func(r row) string { return nonzero(r.priority) },
	"proj_name":       row.project,
	"user_group":      func(r row) string { return r.options.get("G") },
	"application":     func(r row) string { return r.options.get("app") },
	"command":         row.command,
	"from_host":       func(row) string { return submitHost },
	"first_host":      func(r row) string { return when(r.started(), r.Host) },
	"exec_host":       row.execHosts,
	"slots":           func(r row) string { return when(r.started(), strconv.Itoa(r.CPUs)) },
	"nreq_slot":       func(r row) string { return strconv.Itoa(r.CPUs) },
	"gpu_num":         func(r row) string { return nonzero(r.need.gpus) },
	"exit_code":       func(r row) string { return when(r.status == Exited, nonzero(r.ExitCode)) },
	"exit_reason":     func(r row) string { return exitReasonText(when(r.status == Exited, r.ExitReason)) },
	"kill_reason":     func(row) string { return "" },
	"suspend_reason":  func(r row) string { return suspendReasons[r.status] },
	"submit_time":     func(r row) string { return r.Submitted.Format(timeLayout) },
	"start_time":      func(r row) string { return when(r.started(), r.Started.Format(timeLayout)) },
	"finish_time":     func(r row) string { return when(r.status.Finished(), r.Ended.Format(timeLayout)+" L") },
	"cpu_used":        func(r row) string { return when(r.started(), "0 second(s)") },
	"mem":             row.peakMemory,
	"max_mem":         row.peakMemory,
	"memlimit":        func(r row) string { return memoryText(r.MemoryLimitMiB) },
	"runtimelimit":    func(r row) string { return when(r.RunLimit > 0, fmt.Sprintf("%.1f", r.RunLimit.Minutes())) },
	"sub_cwd":         func(r row) string { return r.submitDir },
	"output_file":     func(r row) string { return r.file("o", "oo") },
	"error_file":      func(r row) string { return r.file("e", "eo") },
}

var suspendReasons = map[Status]string{
	UserSuspended:   "Job was suspended by the user;",
	SystemSuspended: "Host load exceeded threshold;",
}

var volclavaFields = []string{"jobid", "stat", "job_name", "queue", "exec_host", "user", "from_host", "submit_time"}

// field returns how to get a field of bjobs -o, or nil if there is none such.
func (l *listing) field(name string) func(row) string {
	c := l.cluster
	is := func(other string) bool { return strings.EqualFold(other, name) }
	if c.volclava() && !slices.Contains(volclavaFields, name) || slices.ContainsFunc(c.opts.Quirks.MissingFields, is) ||
		l.fault.Kind == UnknownField && is(cmp.Or(l.fault.Text, "pend_reason")) {
		return nil
	}
	switch name {
	case "pend_reason":
		return func(r row) string {
			if reason := c.pendReason(r.job, r.status); reason != "" {
				return reason + ";"
			}
			return ""
		}
	case "exec_host":
		if c.volclava() {
			return func(r row) string { return cmp.Or(when(r.started(), r.Host), when(r.status.Finished(), "   -   ")) }
		}
	case "combined_resreq", "effective_resreq":
		return func(r row) string { return c.requirement(&r.need) }
	case "pend_time":
		return func(r row) string { return seconds(cmp.Or(r.Started, r.Ended, c.now).Sub(r.Submitted)) }
	case "run_time":
		return func(r row) string {
			return cmp.Or(when(r.started(), seconds(cmp.Or(r.Ended, c.now).Sub(r.Started))), "0") + " second(s)"
		}
	}
	return jobFields[name]
}

func (j *job) project() string   { return cmp.Or(j.options.get("P"), "default") }
func (r row) peakMemory() string { return when(r.started(), memoryText(r.PeakMemoryMiB)) }

func (r row) execHosts() string {
	name := func(host string, slots int) string {
		if slots == 1 {
			return host
		}
		return strconv.Itoa(slots) + "*" + host
	}
	if !r.started() || len(r.shares) < 2 {
		return when(r.started(), name(r.Host, r.CPUs))
	}
	var names []string
	for _, s := range r.shares {
		names = append(names, name(s.host.Name, s.slots))
	}
	return strings.Join(names, ":")
}

// file returns the path given by either of two options, with %J and %I filled in.
func (j *job) file(option, otherwise string) string {
	path := cmp.Or(j.options.get(option), j.options.get(otherwise))
	return strings.NewReplacer("%J", strconv.Itoa(j.ID), "%I", strconv.Itoa(j.Index)).Replace(path)
}

// when returns text if the condition holds, and otherwise nothing.
func when[T ~string](condition bool, text T) T {
	if condition {
		return text
	}
	return ""
}

func nonzero(n int) string           { return when(n != 0, strconv.Itoa(n)) }
func seconds(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }

func memoryText(mib int64) string {
	switch {
	case mib == 0:
		return ""
	case mib < 1024:
		return fmt.Sprintf("%d Mbytes", mib)
	}
	return fmt.Sprintf("%.1f Gbytes", float64(mib)/1024)
}
