package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A worker's times, in units of its [Pace].
const (
	// idlePaces is how long it waits for a task before it leaves.
	idlePaces = 20
	// slowestLookPaces is the most time between two looks at its inbox.
	slowestLookPaces = 2
)

// worker runs the tasks that its inbox brings, one at a time.
type worker struct {
	// job is the worker's own attempt, whose files take the output of all its tasks.
	job     *Attempt
	id      string
	shift   Shift
	options Options
	signals <-chan os.Signal
	// process is nil unless every child of this process belongs to the present task.
	process *workerProcess

	// offset is how far the inbox has been read, and lastTurn the latest task in it.
	offset   int64
	lastTurn int
	// backlog holds the tasks that have yet to start, the most urgent first.
	backlog []Message
	// present is the task that has been taken from the backlog, with any recall since.
	present Message
	// stop is set once the job has been asked to end.
	stop *Stop

	// mu guards unwritten, the entries that go into the journal with the next write.
	mu        sync.Mutex
	unwritten []Entry
}

// work is the life of a worker that has claimed its attempt. It returns the job's exit code.
func (a *Attempt) work(o Options, signals <-chan os.Signal, meter *Meter) (int, error) {
	if a.output != nil {
		_ = a.output.close() // Each task opens them anew, so that NFS shows its output once it has ended.
	}
	w := &worker{job: a, id: a.record.Task, shift: *a.Order.Shift, options: o, signals: signals}
	if meter.ownsProcess {
		w.process = newWorkerProcess()
		defer w.process.close()
	}
	w.note(Entry{Began: &a.record})
	err := w.serve()
	if lost := w.record(resultPatience, Entry{Left: true, Stop: w.stop}); lost != nil {
		return exitUnrecorded, lost
	}
	switch {
	case w.stop != nil:
		return 128 + w.stop.Signal, nil
	case err != nil:
		return ExitSetup, err
	}
	return 0, nil
}

// serve runs tasks until it is time to leave.
func (w *worker) serve() error {
	shiftEnd := time.Now().Add(w.shift.Length)
	for first := true; first || time.Now().Before(shiftEnd); first = false {
		if found, err := w.awaitTask(); !found || !first && time.Now().After(shiftEnd) {
			return err
		}
		w.present, w.backlog = w.backlog[0], w.backlog[1:]
		if err := w.runPresent(); err != nil {
			return err
		}
	}
	return nil
}

// awaitTask reports false if the worker is to leave. The next task of a chain
// comes within moments, so it looks often at first, and then ever less.
func (w *worker) awaitTask() (bool, error) {
	pace := w.shift.Pace
	for began := time.Now(); !w.toldToStop(); {
		if len(w.backlog) > 0 {
			return true, nil
		}
		if err := w.record(resultPatience); err != nil {
			return false, err
		}
		if err := w.readInbox(); err != nil {
			return false, err
		}
		idle := time.Since(began)
		if len(w.backlog) > 0 {
			continue
		} else if idle >= pace.Times(idlePaces) {
			break
		}
		select {
		case s := <-w.signals:
			w.noteSignal(s)
		case <-time.After(min(max(idle/2, pace.Quickest()), pace.Times(slowestLookPaces))):
		}
	}
	return false, nil
}

// toldToStop takes in the signals that have come between two tasks.
func (w *worker) toldToStop() bool {
	for len(w.signals) > 0 {
		w.noteSignal(<-w.signals)
	}
	return w.stop != nil
}

func (w *worker) noteSignal(s os.Signal) {
	if number, _ := s.(syscall.Signal); w.stop == nil && meansStop(s) {
		w.stop = &Stop{Signal: int(number), At: time.Now().UTC()}
	}
}

// readInbox takes in the service's new messages.
func (w *worker) readInbox() error {
	messages, next, err := readLines[Message](w.job.dir.FS, w.job.dir.inbox(w.id), w.offset, false)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("the worker's inbox is gone: the service has given it up, or the shared directory was purged")
	} else if err != nil {
		return fmt.Errorf("cannot read the worker's inbox: %w", err)
	}
	w.offset = next
	for _, m := range messages {
		w.take(m)
	}
	if len(messages) > 0 {
		slices.SortStableFunc(w.backlog, func(a, b Message) int { return cmp.Compare(b.Priority, a.Priority) })
	}
	return nil
}

// take accepts turns only in their order, so that it can tell a repeat by its number.
func (w *worker) take(m Message) {
	switch {
	case m.Turn == w.lastTurn+1 && m.Order != nil:
		w.lastTurn, w.backlog = m.Turn, append(w.backlog, m)
	case m.Turn == w.lastTurn+1: // It was recalled before its order had got through.
		w.lastTurn = m.Turn
		w.note(Entry{Turn: m.Turn, Returned: true})
	case m.Turn == w.present.Turn:
		w.present.Recall = max(w.present.Recall, m.Recall)
	case m.Recall > 0:
		if i := slices.IndexFunc(w.backlog, func(held Message) bool { return held.Turn == m.Turn }); i >= 0 {
			w.backlog = slices.Delete(w.backlog, i, i+1)
			w.note(Entry{Turn: m.Turn, Returned: true})
		}
	}
}

// note leaves an entry for the next write. So the end of one task and the start
// of the next share one sync.
func (w *worker) note(entries ...Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unwritten = append(w.unwritten, entries...)
}

// record makes these entries durable, and those noted before. It waits for room
// on a full disk for as long as its patience lasts.
func (w *worker) record(patience time.Duration, entries ...Entry) error {
	w.note(entries...)
	for began := time.Now(); ; time.Sleep(retryPause) {
		if err := w.flush(); !isSiteFault(err) || time.Since(began) >= patience {
			return err
		}
	}
}

func (w *worker) flush() error {
	w.mu.Lock()
	entries := w.unwritten
	w.unwritten = nil
	w.mu.Unlock()
	if len(entries) == 0 {
		return nil
	}
	err := appendLines(w.job.dir.FS, w.job.dir.journal(w.id), entries, w.job.sync)
	if err == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unwritten = append(entries, w.unwritten...)
	return fmt.Errorf("cannot write the worker's journal: %w", err)
}
