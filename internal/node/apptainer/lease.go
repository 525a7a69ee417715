package apptainer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"
)

const (
	lookPause = time.Second
	beatPause = 5 * time.Second
	// silence is how long a holder may give no sign of life.
	silence = time.Minute
)

// lease is a lock between hosts that outlives no holder for long. It needs
// neither file locks, which some cluster file systems keep to one host, nor
// clocks that agree: only mkdir.
//
// The holder has made the directory NAME.N, and keeps changing a file in it.
// Nobody removes a silent holder's directory to take its place, since two might;
// they vie for NAME.N+1.
type lease struct {
	name       string
	generation int
	// beat is the holder's last sign of life, and heard is when we first saw it.
	beat  string
	heard time.Time
}

func (l *lease) dir(generation int) string { return l.name + "." + strconv.Itoa(generation) }

// try takes the lease if it is free, or if its holder has been silent to this
// and earlier calls.
func (l *lease) try() (bool, error) {
	for l.generation = 0; exists(l.dir(l.generation + 1)); {
		l.generation++
	}
	if l.generation > 0 {
		data, _ := os.ReadFile(filepath.Join(l.dir(l.generation), "beat")) // No file is no sign.
		if beat := l.dir(l.generation) + string(data); beat != l.beat {
			l.beat, l.heard = beat, time.Now()
		}
		if time.Since(l.heard) < silence {
			return false, nil
		}
	}
	l.generation++
	err := os.Mkdir(l.dir(l.generation), 0o700)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// hold does work in the directory of a lease that was taken, and gives it up.
func (l *lease) hold(work func(dir string) error) error {
	dir, done := l.dir(l.generation), make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			// If this keeps failing, the worst is that the work is done twice.
			_ = os.WriteFile(filepath.Join(dir, "beat"), []byte(time.Now().String()), 0o600)
			select {
			case <-done:
				return
			case <-time.After(beatPause):
			}
		}
	})
	err := work(dir)
	close(done)
	wg.Wait()
	for generation := l.generation; generation > 0; generation-- {
		_ = os.RemoveAll(l.dir(generation)) // What stays falls silent.
	}
	return err
}
