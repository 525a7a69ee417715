package tes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

type view string

const (
	minimal view = "MINIMAL"
	basic   view = "BASIC"
	full    view = "FULL"
)

func viewOf(query url.Values) (view, error) {
	v := cmp.Or(view(query.Get("view")), minimal)
	if v != minimal && v != basic && v != full {
		return v, task.Errorf(task.Invalid, "view", "%.40q is not %s, %s or %s", v, minimal, basic, full)
	}
	return v, nil
}

// shown is a task in a reply.
type shown struct {
	ID    string `json:"id"`
	State state  `json:"state"`
	document.Task
	Logs         []taskLog `json:"logs,omitempty"`
	CreationTime time.Time `json:"creation_time,omitzero"`
	// size is about the most bytes that it takes.
	size int
}

// taskLog is one attempt.
type taskLog struct {
	Logs       []document.ExecutorLog `json:"logs"`
	Metadata   map[string]string      `json:"metadata"`
	StartTime  time.Time              `json:"start_time,omitzero"`
	EndTime    time.Time              `json:"end_time,omitzero"`
	Outputs    []document.OutputLog   `json:"outputs"`
	SystemLogs []string               `json:"system_logs,omitempty"`
}

func (s server) show(ctx context.Context, t task.Task, v view) (shown, error) {
	if v == minimal {
		return shown{ID: t.ID, State: s.stateOf(t)}, nil
	}
	if err := s.Queue.LoadDocuments(ctx, &t); err != nil {
		return shown{}, err
	} else if t.Document == nil {
		return shown{}, task.Errorf(task.NotFound, "id", "task %s has just passed its retention", t.ID)
	}
	var stored document.Stored
	err := json.Unmarshal(t.Document, &stored)
	reply := shown{ID: t.ID, State: s.stateOf(t), Task: stored.Task, CreationTime: t.CreatedAt, size: len(t.Document)}
	var report document.Report
	for _, a := range t.Attempts {
		if report = (document.Report{}); a.Document != nil {
			err = cmp.Or(err, json.Unmarshal(a.Document, &report))
		} else if log, ok := s.staging.onlyExecutor(a); ok {
			if v == full && a.Number == t.Last().Number {
				log.Stdout = s.tail(ctx, t.ID, task.Stdout)
			}
			report.Executors, reply.size = []document.ExecutorLog{log}, reply.size+len(log.Stdout)
		}
		reply.Logs, reply.size = append(reply.Logs, s.logOf(a, report)), reply.size+len(a.Document)
	}
	if err != nil {
		return shown{}, fmt.Errorf("cannot read the documents of task %s: %w", t.ID, err)
	}
	s.explain(ctx, &reply, t, stored.Warnings)
	reply.fillTypes(report.Directories)
	if s.old {
		reply.foldLogs()
		reply.dropNew()
	}
	if v == basic {
		reply.dropBulk()
	}
	return reply, nil
}

// tail returns the end of a task's log. It is a convenience, so trouble only shortens it.
func (s server) tail(ctx context.Context, id, stream string) string {
	log, err := s.Queue.Output(ctx, id, stream)
	if err != nil {
		return ""
	}
	defer func() { _ = log.Close() }()
	if file, ok := log.(io.Seeker); ok {
		_, _ = file.Seek(-document.MaxTail, io.SeekEnd) // A shorter one stays at its start.
	}
	data, _ := io.ReadAll(io.LimitReader(log, document.MaxTail))
	return string(data)
}

func (s server) logOf(a task.Attempt, report document.Report) taskLog {
	log := taskLog{
		Logs: append([]document.ExecutorLog{}, report.Executors...), Outputs: append([]document.OutputLog{}, report.Outputs...),
		StartTime: a.StartedAt, EndTime: a.EndedAt,
		Metadata: map[string]string{"attempt": strconv.Itoa(a.Number), "job_id": a.JobID, "host": a.Host, "cause": string(a.Cause)},
	}
	if a.PeakMemory > 0 {
		log.Metadata["peak_memory_bytes"] = strconv.FormatInt(a.PeakMemory, 10)
	}
	maps.DeleteFunc(log.Metadata, func(_, value string) bool { return value == "" })
	log.add(labelled(a.Sentence, "cause", string(a.Cause)), s.quoted(a.Quote))
	log.add(report.Notes...)
	return log
}

// explain puts in the last log why the task waits or how it ended. A task with
// no attempt gets a log for that alone.
func (s server) explain(ctx context.Context, reply *shown, t task.Task, warnings []string) {
	if len(reply.Logs) == 0 {
		reply.Logs = []taskLog{s.logOf(task.Attempt{}, document.Report{})}
		clear(reply.Logs[0].Metadata)
	}
	last := &reply.Logs[len(reply.Logs)-1]
	last.Metadata["reason"] = string(t.Reason)
	last.add(s.aboutPulls(ctx, t)...)
	sentence := labelled(t.Sentence, "reason", string(t.Reason))
	if a := t.Last(); t.Sentence != a.Sentence {
		last.add(sentence, s.quoted(t.Quote))
	} else if a.Cause == queue.CauseUnwanted && sentence != "" {
		last.SystemLogs[0] = sentence // The dispatcher ended it, so the reason says more than the cause.
	}
	last.add(t.Help)
	last.add(warnings...)
}

// add leaves out lines that are empty or there already.
func (log *taskLog) add(lines ...string) {
	for _, line := range lines {
		if line != "" && !slices.Contains(log.SystemLogs, line) {
			log.SystemLogs = append(log.SystemLogs, line)
		}
	}
}

func labelled(sentence, kind, label string) string {
	if sentence == "" || label == "" {
		return sentence
	}
	return fmt.Sprintf("%s (%s: %s)", sentence, kind, label)
}

func (s server) quoted(words string) string {
	if words == "" {
		return ""
	}
	return s.Scheduler + " says: " + strings.TrimSpace(words)
}

func (reply *shown) fillTypes(directories []string) {
	slices.Sort(directories)
	fill := func(kind *string, path string) {
		if _, found := slices.BinarySearch(directories, path); found {
			*kind = document.Directory
		}
		*kind = cmp.Or(*kind, document.File)
	}
	for i := range reply.Inputs {
		fill(&reply.Inputs[i].Type, reply.Inputs[i].Path)
	}
	for i := range reply.Outputs {
		fill(&reply.Outputs[i].Type, reply.Outputs[i].Path)
	}
}

// dropBulk removes what only the full view has.
func (reply *shown) dropBulk() {
	for i := range reply.Inputs {
		reply.Inputs[i].Content = nil
	}
	for i, log := range reply.Logs {
		reply.Logs[i].SystemLogs = nil
		for j := range log.Logs {
			log.Logs[j].Stdout, log.Logs[j].Stderr = "", ""
		}
	}
}

// foldLogs leaves only the last log, with a line for each earlier one: Nextflow
// takes the first log's exit code for the task's.
func (reply *shown) foldLogs() {
	last := reply.Logs[len(reply.Logs)-1]
	for i, log := range reply.Logs[:len(reply.Logs)-1] {
		last.add(fmt.Sprintf("Attempt %d: %s", i+1, strings.Join(log.SystemLogs, " ")))
	}
	reply.Logs = []taskLog{last}
}

// dropNew removes the fields that came with TES 1.1, which older clients reject.
func (reply *shown) dropNew() {
	reply.Resources.BackendParameters, reply.Resources.BackendParametersStrict = nil, false
	for i := range reply.Inputs {
		reply.Inputs[i].Streamable = false
	}
	for i := range reply.Outputs {
		reply.Outputs[i].PathPrefix = ""
	}
	for i := range reply.Executors {
		reply.Executors[i].IgnoreError = false
	}
}
