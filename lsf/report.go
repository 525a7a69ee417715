package lsf

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var (
	reportSubject = regexp.MustCompile(`(?m)^Subject: Job (\S+): `)
	reportEnding  = regexp.MustCompile(`(?m)^(?:(TERM_[A-Z_]+:.*?)\.?\n)?(?:(Successfully completed)|Exited(?: with exit code (\d+)| with signal termination.*)?)\.?$`)
	reportPlace   = regexp.MustCompile(`(?m)^Job was executed on host\(s\) <(.*?)>, in queue <(.*?)>`)
	reportPeak    = regexp.MustCompile(`(?m)^ +Max Memory *: +(\d.*)$`)
)

// ReadReport returns how the job with that id ended, by the report that LSF
// appends to a job's output file. The file outlasts LSF's memory of the job.
// It reports false if there is no whole report on that job.
func (*Backend) ReadReport(output []byte, id string) (queue.Job, bool) {
	var report string // A job that was requeued has one for each start.
	subjects := reportSubject.FindAllSubmatchIndex(output, -1)
	for i, at := range subjects {
		end := len(output)
		if i+1 < len(subjects) {
			end = subjects[i+1][0]
		}
		if string(output[at[2]:at[3]]) == id {
			report = string(output[at[1]:end])
		}
	}
	ending := reportEnding.FindStringSubmatch(report)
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
	if place := reportPlace.FindStringSubmatch(report); place != nil {
		job.Host, job.Queue = string(firstHost([]byte(place[1]))), place[2]
	}
	if peak := reportPeak.FindStringSubmatch(report); peak != nil {
		job.PeakMemory = max(parseSize(strings.TrimSpace(peak[1])), 0)
	}
	return job, true
}

var (
	wrappedLine     = regexp.MustCompile(`\n +`)
	signalRequested = regexp.MustCompile(`Signal <(\w+)> requested by`)
)

// WasRequeued reports whether the last that anyone asked of a job was to
// requeue it. volclava shows such a job as EXIT for a moment, and only bhist
// tells that from a kill. Where bhist cannot tell, the answer is false.
func (b *Backend) WasRequeued(ctx context.Context, id string) bool {
	if !validID(id) {
		return false
	}
	r := b.run(ctx, command{argv: []string{"bhist", "-l", id}})
	requests := signalRequested.FindAllStringSubmatch(wrappedLine.ReplaceAllString(r.stdout, ""), -1)
	return len(requests) > 0 && strings.HasPrefix(requests[len(requests)-1][1], "REQUEUE")
}
