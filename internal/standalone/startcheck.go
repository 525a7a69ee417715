package standalone

import (
	"io/fs"
	"path/filepath"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// This file decides whether a queue may be served after whatever has happened to
// its directories. It does no I/O. docs/queue-care.md has the same rules as a table.

// restoreHint is the way to accept a database that is not the latest.
const restoreHint = "`restore FILE` puts a backup in place"

// judgeFile looks at the database before SQLite does, which would apply a log
// that is not this file's, or delete the log of an empty one. File is nil if
// there is none.
func judgeFile(file fs.FileInfo, h header, m mark) error {
	switch empty := file == nil || file.Size() == 0; {
	case empty && m.Store != "":
		return advice.Errorf("%s is missing or empty, and queue %s was here", databaseFile, m.Store).
			Fix("put it back; or %s; or remove %s to start a new queue", restoreHint, markFile)
	case h.session == backupSession:
		return advice.Errorf("%s is a backup, so tasks that it shows as waiting may have run", databaseFile).
			Fix("run `restore` to go on from it")
	case h.session < m.Session:
		return errOlder
	}
	return nil
}

var errOlder = advice.Errorf("%s is older than the queue was, so tasks that it shows as waiting may have run", databaseFile).
	Fix("put back the latest one, with its %s if it had one, or run `restore` to go on from this one", walFile)

// surroundings is what a start finds, once the database is open.
type surroundings struct {
	// database is how far that has come. state and shared are the marks.
	database, state, shared mark
	// held counts the tasks that may have a job.
	held int

	// sharedDir is the queue's directory in the SharedDir of the settings.
	sharedDir    string
	sharedExists bool
	// formerDir is the one that was used last, if that is known and is another.
	formerDir                    string
	formerExists, formerHasTasks bool

	// original is another state directory that has this same queue.
	original string
	host     string
	now      time.Time
	// restoring is set if the user has accepted that something is lost.
	restoring bool
}

// judge returns why the queue must not be served, with the way out.
func (f surroundings) judge() error {
	former := filepath.Dir(f.formerDir)
	switch {
	case f.shared.Host != f.host && f.now.Sub(f.shared.Alive).Abs() < 3*heartbeat:
		return advice.Errorf("%w: the one of %s on %s uses its shared directory", ErrHeld, f.shared.StateDir, f.shared.Host).
			Fix("stop that one, or if it has just died, try again in %v", 3*heartbeat)
	case f.original != "":
		return advice.Errorf("it is a copy of the queue in %s, and the two would act on each other's jobs", f.original).
			Fix("serve that one, or stop it and rename its directory to go on with this one")
	case f.formerExists && (f.held > 0 || f.formerHasTasks):
		return advice.Errorf("its tasks' files are in %s, and these settings put them in %s", former, filepath.Dir(f.sharedDir)).
			Fix("use the -config that sets Standalone.SharedDir to %s; or let all jobs end, and move %s to %s", former, f.formerDir, f.sharedDir)
	case f.restoring:
		return nil
	case f.state.Store != "" && f.state.Store != f.database.Store:
		return advice.Errorf("%s is that of queue %s, and queue %s was here", databaseFile, f.database.Store, f.state.Store).
			Fix("put the right one back, or run `restore` to go on with this one")
	case max(f.state.Revision, f.shared.Revision) > f.database.Revision:
		return errOlder
	case f.held > 0 && f.formerDir != "":
		return advice.Errorf("it has jobs that write to %s, which is not there", f.formerDir).
			Fix("mount it or move it back, or make it a symbolic link to %s; or run `restore` to give up their results", f.sharedDir)
	case f.held > 0 && !f.sharedExists:
		return advice.Errorf("it has jobs, and their files are not in %s", f.sharedDir).
			Fix("mount that, or use the -config that sets Standalone.SharedDir; or run `restore` to give up their results")
	}
	return nil
}

// mayHaveLostIDs reports whether the queue may have given out ids that the
// database does not know of. A state directory that was put back whole shows only
// by the database's inode.
func (f surroundings) mayHaveLostIDs() bool {
	return f.restoring || f.state.Store != "" && f.state.Inode != f.database.Inode
}
