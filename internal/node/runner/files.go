package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// The kinds of an attempt's files, beside its output streams.
const (
	orderFile = "order"
	claimFile = "claim"
	startFile = "start"
	stopFile  = "stop"
	endFile   = "end"
	lateFile  = "late"
)

// Ref names an attempt.
type Ref struct {
	Task    string `json:"task"`
	Attempt int    `json:"attempt"`
}

// Order is what the runner is to do in one attempt.
type Order struct {
	Ref
	Command task.Strings `json:"command"`
	Dir     task.Text    `json:"dir,omitempty"`
	// Captured is the submitter's environment, and Env what the task names.
	Captured task.Strings    `json:"captured,omitempty"`
	Env      task.Strings    `json:"env,omitempty"`
	Size     dispatch.Size   `json:"size"`
	Image    string          `json:"image,omitempty"`
	Document json.RawMessage `json:"document,omitempty"`
	// Name includes any Index.
	Name  string `json:"name,omitempty"`
	Index int    `json:"index,omitempty"`
	task.Files
	task.Common
	// Shift is set for a worker, which has no command of its own.
	Shift *Shift `json:"shift,omitempty"`
}

// ResultVersion marks the results of a runner that lingers for a late signal,
// and tells of it in a [Stop]. A result with no version may have missed one.
const ResultVersion = 2

// Result is how a command ended.
type Result struct {
	Version int `json:"version,omitempty"`
	// ExitCode is 128 plus Signal if a signal ended the command.
	ExitCode int `json:"exit_code"`
	Signal   int `json:"signal,omitempty"`
	// Interrupted is set if the job was signalled, whatever the command made of it.
	Interrupted bool `json:"interrupted,omitempty"`
	// PeakMemory and CPUTime are as in [Usage].
	PeakMemory int64         `json:"peak_memory,omitempty"`
	CPUTime    time.Duration `json:"cpu_time,omitempty"`
	// Setup is set if what failed is not the command, but the work around it.
	Setup bool `json:"setup,omitempty"`
	// SiteFault is set if the command never started, through no fault of the task.
	SiteFault bool `json:"site_fault,omitempty"`
	// Error says why the command could not be run.
	Error    string          `json:"error,omitempty"`
	Document json.RawMessage `json:"document,omitempty"`
}

// Record is what a runner leaves in the spool: one at the start, one with a
// Stop if the job is asked to end, and one with a Result at the end.
type Record struct {
	Ref
	Host      string    `json:"host"`
	JobID     string    `json:"job_id,omitempty"`
	Queue     string    `json:"queue,omitempty"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Stop      *Stop     `json:"stop,omitempty"`
	Result    *Result   `json:"result,omitempty"`
	// CameLate marks the only record of a job that found the attempt taken.
	CameLate bool `json:"came_late,omitempty"`
}

// Dir is one store's directory on the shared file system.
type Dir struct {
	Path string
	FS   FS
}

// Create makes the directory, private to its owner. Job names give away its name.
func (d Dir) Create() error {
	if err := d.FS.MakeDir(d.Path); err != nil {
		return err
	}
	return d.FS.MakeDir(d.spool())
}

func (d Dir) spool() string { return filepath.Join(d.Path, "spool") }

// Task returns the directory of a task's files, or of a worker's.
func (d Dir) Task(id string) string {
	if IsWorker(id) {
		return filepath.Join(d.Path, "tasks", WorkersGroup, id)
	}
	return filepath.Join(d.Path, "tasks", id[:2], id)
}

// File returns the path of an attempt's file, such as a stream of its output.
func (d Dir) File(r Ref, kind string) string {
	if IsWorker(r.Task) && kind != orderFile && kind != claimFile { // Only one of its attempts ever runs tasks.
		return filepath.Join(d.Task(r.Task), kind)
	}
	return filepath.Join(d.Task(r.Task), strconv.Itoa(r.Attempt)+"."+kind)
}

// OrderPath returns the argument that has the runner run an attempt.
func (d Dir) OrderPath(r Ref) string { return d.File(r, orderFile) }

// dirOf undoes OrderPath.
func dirOf(orderPath string, files FS) Dir {
	return Dir{filepath.Join(orderPath, "../../../.."), files}
}

// Post leaves an order for the runner. It is not synced: if it is lost, the
// attempt counts as purged.
func (d Dir) Post(o Order) error {
	if err := d.FS.MakeDir(d.Task(o.Task)); err != nil {
		return err
	}
	if o.Shift != nil {
		if err := d.createWorkerFiles(o.Task); err != nil {
			return err
		}
	}
	return writeJSON(d.FS, d.OrderPath(o.Ref), o, false)
}

// Retire removes the order, and so the environment, of an attempt that is over.
func (d Dir) Retire(r Ref) error { return d.FS.Remove(d.OrderPath(r)) }

// Purged reports whether the order of an attempt that is not over has gone.
// Its claim and its records may then have gone too.
func (d Dir) Purged(r Ref) (bool, error) {
	_, err := d.FS.Lstat(d.OrderPath(r))
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	return false, err
}

// Void claims an attempt for nobody, so that it can never start, unless a
// runner was first. The claim is a directory where a runner's is a file, so
// that one atomic step both takes it and says who did.
func (d Dir) Void(r Ref) (started bool, err error) {
	path := d.File(r, claimFile)
	if err = d.FS.MakeDir(path); err == nil {
		return false, nil
	}
	// A claim that is in the way and that this host does not see yet is a node's.
	info, statErr := d.FS.Lstat(path)
	inTheWay := errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.ENOTDIR)
	if statErr == nil && info.Mode().IsRegular() || inTheWay && errors.Is(statErr, fs.ErrNotExist) {
		return true, nil
	}
	return false, err
}

// Spooled returns the names of all records in the spool.
func (d Dir) Spooled() ([]string, error) {
	entries, err := d.FS.ReadDir(d.spool())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, d.Create() // Scratch file systems purge idle directories.
	}
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Records returns the names that an attempt's records have in the spool.
func (r Ref) Records() []string {
	return []string{r.record(startFile), r.record(stopFile), r.record(endFile), r.record(lateFile)}
}

func (r Ref) record(kind string) string { return fmt.Sprintf("%s.%d.%s", r.Task, r.Attempt, kind) }

// ErrGarbled is wrapped by the error for a file that will never make sense.
var ErrGarbled = errors.New("garbled")

// Read returns a record from the spool.
func (d Dir) Read(name string) (Record, error) {
	return readJSON[Record](d.FS, filepath.Join(d.spool(), name))
}

// Discard removes a record from the spool.
func (d Dir) Discard(name string) error {
	return d.FS.Remove(filepath.Join(d.spool(), name))
}

func readJSON[T any](files FS, path string) (v T, err error) {
	data, err := files.ReadFile(path)
	if err != nil {
		return v, err
	}
	if err := json.Unmarshal(data, &v); err != nil {
		return v, fmt.Errorf("%s is %w: %w", path, ErrGarbled, err)
	}
	return v, nil
}

func writeJSON(files FS, path string, v any, sync bool) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return files.WriteFile(path, data, sync)
}
