package lsf

import (
	"context"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var (
	reportSubject = lazy.Regexp(`(?m)^Subject: Job (\S+): `)
	reportEnding  = lazy.Regexp(`(?m)^(?:(TERM_[A-Z_]+:.*?)\.?\n)?(?:(Successfully completed)|Exited(?: with exit code (\d+)| with signal termination.*)?)\.?$`)
	reportPlace   = lazy.Regexp(`(?m)^Job was executed on host\(s\) <(.*?)>, in queue <(.*?)>`)
	reportPeak    = lazy.Regexp(`(?m)^ +Max Memory *: +(\d.*)$`)
)

// ReadReport returns how the job with that id ended, by the report that LSF
// appends to a job's output file. The file outlasts LSF's memory of the job.
// It reports false if there is no whole report on that job.
func (*Backend) ReadReport(output []byte, id string) (queue.Job, bool) {
	var report string // A job that was requeued has one for each start.
	subjects := reportSubject().FindAllSubmatchIndex(output, -1)
	for i, at := range subjects {
		end := len(output)
		if i+1 < len(subjects) {
			end = subjects[i+1][0]
		}
		if string(output[at[2]:at[3]]) == id {
			report = string(output[at[1]:end])
		}
	}
	ending := reportEnding().FindStringSubmatch(report)
	if ending == nil {
		return queue.Job{}, false
	}
	job := queue.Job{ID: id, Phase: queue.Ended, Text: ending[1], ExitKnown: ending[2] != ""}
	if code, err := strconv.ParseInt(ending[3], 10, 32); err == nil && code != 0 {
		job.ExitCode, job.ExitKnown = int32(code), true
	}
	if ending[2] == "" || job.Text != "" {
		job.Cause = causeOf(job.Text, job.ExitCode)
	}
	if place := reportPlace().FindStringSubmatch(report); place != nil {
		job.Host, job.Queue = string(firstHost([]byte(place[1]))), place[2]
	}
	if peak := reportPeak().FindStringSubmatch(report); peak != nil {
		job.PeakMemory = max(parseSize(strings.TrimSpace(peak[1])), 0)
	}
	return job, true
}

var (
	wrappedLine     = lazy.Regexp(`\n +`)
	signalRequested = lazy.Regexp(`Signal <(\w+)> requested by`)
)

// RequestedEnd returns what a person asked to have done to a job:
// [queue.CauseOwner] for a kill, whoever asked, [queue.CausePreempted] for a
// requeue, and otherwise "". volclava's bjobs shows both as a plain EXIT, the
// requeue for a moment, and only bhist tells them apart. A kill is final: a
// requeue that is asked of the dying job does not undo it.
func (b *Backend) RequestedEnd(ctx context.Context, id string) (cause queue.Cause) {
	if !validID(id) {
		return ""
	}
	r := b.run(ctx, command{argv: []string{"bhist", "-l", id}})
	// The history may begin with earlier jobs of the same id.
	latest := r.stdout[max(strings.LastIndex(r.stdout, "Job <"+id+">,"), 0):]
	for _, request := range signalRequested().FindAllStringSubmatch(wrappedLine().ReplaceAllString(latest, ""), -1) {
		if request[1] == "KILL" {
			return queue.CauseOwner
		} else if strings.HasPrefix(request[1], "REQUEUE") {
			cause = queue.CausePreempted
		}
	}
	return cause
}
