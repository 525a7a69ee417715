package runner

import (
	"cmp"
	"io"
	"os"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/plainfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// flushInterval is how long output may stay in this host's memory. Unless it is
// told to, a network file system shows others nothing for half a minute.
const flushInterval = time.Second

// streams holds the open files that take a command's output.
type streams struct {
	stdout, stderr *os.File
	closing        chan struct{}
	flushing       sync.WaitGroup
	flushErr       error
	// closedAt has the sizes that close found.
	closedAt Mark

	mu  sync.Mutex
	own []*os.File // The user's files.
}

// openStreams opens the attempt's output files. They are flushed until close.
func (a *Attempt) openStreams() (*streams, error) {
	open := func(stream string) (*os.File, error) {
		return plainfile.Open(a.dir.File(a.record.Ref, stream), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	}
	s := &streams{closing: make(chan struct{})}
	var err error
	if s.stdout, err = open(task.Stdout); err != nil {
		return nil, err
	}
	if s.stderr, err = open(task.Stderr); err != nil {
		_ = s.stdout.Close()
		return nil, err
	}
	if a.sync {
		s.flushing.Go(s.flush)
	}
	return s, nil
}

// mark returns the present sizes of the two files.
func (s *streams) mark(at time.Time) Mark {
	m := Mark{At: at}
	m.Stdout, _ = s.stdout.Seek(0, io.SeekEnd) // If it fails, so do writes, and those tell.
	m.Stderr, _ = s.stderr.Seek(0, io.SeekEnd)
	return m
}

// adopt has a file of the user's flushed and closed with the others.
func (s *streams) adopt(f *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own = append(s.own, f)
}

func (s *streams) files() []*os.File {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]*os.File{s.stdout, s.stderr}, s.own...)
}

// flush syncs each file that has grown, at every interval.
func (s *streams) flush() {
	sizes := map[*os.File]int64{}
	for {
		select {
		case <-s.closing:
			return
		case <-time.After(flushInterval):
		}
		for _, f := range s.files() {
			if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() != sizes[f] {
				sizes[f] = info.Size()
				// A failed write is reported only once, so Close would not repeat it.
				s.flushErr = cmp.Or(s.flushErr, f.Sync())
			}
		}
	}
}

// close returns an error if output was lost: NFS tells of a full disk this late.
func (s *streams) close() error {
	close(s.closing)
	s.flushing.Wait()
	s.closedAt = s.mark(time.Time{})
	err := s.flushErr
	for _, f := range s.files() {
		err = cmp.Or(err, f.Close())
	}
	return err
}
