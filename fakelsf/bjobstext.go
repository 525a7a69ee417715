package fakelsf

import (
	"cmp"
	"fmt"
	"strings"
)

// short is the default listing, and the wide one.
func (l *listing) short(rows []row) string {
	var b strings.Builder
	wide, pending := l.opts.has("w"), l.pendingOnly()
	line := func(id, user, status, queue, from, host, name, submitted string) {
		if !wide {
			user, queue, host, name = cutEnd(user, 7), cutEnd(queue, 10), cutEnd(host, 11), cutStart(name, 10)
		}
		fmt.Fprintf(&b, "%-7s %-7s %-5s %-10s %-11s ", id, user, status, queue, from)
		if !pending {
			fmt.Fprintf(&b, "%-11s ", host)
		}
		fmt.Fprintf(&b, "%-10s %s\n", name, submitted)
	}
	if !l.opts.has("noheader") {
		line("JOBID", "USER", "STAT", "QUEUE", "FROM_HOST", "EXEC_HOST", "JOB_NAME", "SUBMIT_TIME")
	}
	for _, r := range rows {
		line(fmt.Sprint(r.ID), r.User, string(r.status), r.Queue, submitHost, r.execHosts(), r.Name, r.Submitted.Format(timeLayout))
		if pending {
			l.writeReasons(&b, r)
		}
	}
	return b.String()
}

func (l *listing) writeReasons(b *strings.Builder, r row) {
	c := l.cluster
	if !r.status.waiting() {
		return
	}
	if r.bucket == nil || r.need.queueObstacle() != "" || l.opts.has("p1") {
		fmt.Fprintf(b, " %s;\n", c.pendReason(r.job, r.status))
		return
	}
	var candidates, others strings.Builder
	count := 0
	for _, reason := range c.hostReasons(r.bucket) {
		line := fmt.Sprintf("%s: %d host%s;\n", reason.text, reason.hosts, strings.Repeat("s", min(reason.hosts-1, 1)))
		switch {
		case !l.opts.has("p2") && !l.opts.has("p3"):
			b.WriteString(" " + line)
		case reason.candidate:
			count += reason.hosts
			candidates.WriteString("   " + line)
		default:
			others.WriteString("   " + line)
		}
	}
	section := func(title string, hosts int, lines string) {
		end := ":"
		if hosts == 0 {
			end = "."
		}
		fmt.Fprintf(b, " %s host pending reasons (%d of %d hosts)%s\n%s", title, hosts, len(c.hosts), end, lines)
	}
	if l.opts.has("p2") || l.opts.has("p3") {
		section("Candidate", count, candidates.String())
	}
	if l.opts.has("p3") {
		section("Non-candidate", len(c.hosts)-count, others.String())
	}
}

// long is bjobs -l, which wraps in mid-word, and -UF, which does not.
func (l *listing) long(rows []row) string {
	const width, indent, layout = 79, 21, "Mon Jan _2 15:04:05"
	var b strings.Builder
	paragraph := func(format string, args ...any) {
		text := fmt.Sprintf(format, args...)
		for room := width; len(text) > room && !l.opts.has("UF"); room = width - indent {
			b.WriteString(text[:room] + "\n" + strings.Repeat(" ", indent))
			text = text[room:]
		}
		b.WriteString(text + "\n")
	}
	for i, r := range rows {
		if i > 0 {
			b.WriteString(strings.Repeat("-", width-1) + "\n")
		}
		b.WriteString("\n")
		paragraph("Job <%d>, Job Name <%s>, User <%s>, Project <%s>, Status <%s>, Queue <%s>, Command <%s>",
			r.ID, r.Name, r.User, r.project(), r.status, r.Queue, r.command())
		requested := ""
		if r.options.has("R") {
			requested = ", Requested Resources <" + r.options.get("R") + ">"
		}
		paragraph("%s: Submitted from host <%s>, CWD <%s>%s;", r.Submitted.Format(layout), submitHost, cmp.Or(r.submitDir, "$HOME"), requested)
		if r.started() {
			paragraph("%s: Started %d Task(s) on Host(s) <%s>;", r.Started.Format(layout), r.CPUs, r.execHosts())
		}
		switch {
		case r.status.waiting():
			fmt.Fprintf(&b, " PENDING REASONS:\n %s;\n", l.cluster.pendReason(r.job, r.status))
		case r.status.Finished():
			paragraph("%s: %s", r.Ended.Format(layout), outcome(r.status, r.ExitCode))
			if r.ExitReason != "" {
				paragraph("%s: Completed <exit>; %s.", r.Ended.Format(layout), exitReasonText(r.ExitReason))
			}
		}
	}
	return b.String()
}

func outcome(s Status, code int) string {
	switch {
	case s == Done:
		return "Done successfully."
	case code == 0:
		return "Exited."
	}
	return fmt.Sprintf("Exited with exit code %d.", code)
}
