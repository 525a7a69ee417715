package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const (
	// briefly is how long a log may go unread and still be taken to be whole. A
	// node looks every ten seconds for logs to rotate.
	briefly = 5 * time.Second
	// logGone begins what a node says in place of the log of a container that is gone.
	logGone = "unable to retrieve container logs for "
)

// logs holds a podLog for each job whose log has been read, until its release.
type logs struct {
	mu    sync.Mutex
	byJob map[string]*podLog
}

// podLog is the copying of one pod's log.
type podLog struct {
	// reading is held by whoever copies, and guards the three fields below.
	reading sync.Mutex
	file    logFile
	// readUntil is when the last reading ended, or else when the command started.
	readUntil time.Time
	complete  bool

	// wanted ends when KeepLog is called, and following when it will wait no longer.
	wanted, following   context.Context
	want, stopFollowing context.CancelFunc
	// received counts bytes, to tell a follower that is behind from one that hangs.
	received atomic.Int64
}

func (l *logs) has(job string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byJob[job] != nil
}

func (l *logs) of(job string, p pod, stdout, stderr string) *podLog {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byJob == nil {
		l.byJob = map[string]*podLog{}
	}
	if l.byJob[job] == nil {
		started, _ := p.times()
		log := &podLog{file: logFile{stdout: stdout, stderr: stderr, started: time.Unix(started, 0)}, readUntil: time.Unix(started, 0)}
		log.wanted, log.want = context.WithCancel(context.Background())
		log.following, log.stopFollowing = context.WithCancel(context.Background())
		l.byJob[job] = log
	}
	return l.byJob[job]
}

func (l *logs) forget(job string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if log := l.byJob[job]; log != nil {
		log.stopFollowing()
	}
	delete(l.byJob, job)
}

// FollowLogs copies the log of each running command as it is written, until ctx
// ends, since a node serves only the newest part. locate names the files for a
// container's present attempt, or reports false if it has none.
func (b *Backend) FollowLogs(ctx context.Context, locate func(container string) (stdout, stderr string, ok bool)) {
	var followers sync.WaitGroup
	defer followers.Wait()
	for ctx.Err() == nil {
		for _, r := range b.view.those(func(r *record) bool { return r.commandRuns() && !b.logs.has(r.name) }) {
			if stdout, stderr, ok := locate(r.container); ok {
				p, _ := r.pod()
				log := b.logs.of(r.name, p, stdout, stderr)
				followers.Go(func() { b.follow(ctx, r.name, p.Name, log) })
			}
		}
		select {
		case <-ctx.Done():
		case <-b.view.starts:
		case <-time.After(b.opts.PollInterval):
		}
	}
}

func (r *record) commandRuns() bool {
	p, ok := r.pod()
	return ok && p.started && !p.over() && p.main().State.Terminated == nil
}

// follow reads a log again and again, until it is complete or KeepLog takes over.
// A stream that was cut looks like one that has ended, so only a reading that
// begins after the command's end completes it.
func (b *Backend) follow(ctx context.Context, job, podName string, log *podLog) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(log.following, cancel)()
	log.reading.Lock()
	defer log.reading.Unlock()
	for !log.complete && ctx.Err() == nil && log.wanted.Err() == nil {
		r, pause := b.view.copyOf(job), min(time.Second, b.opts.PollInterval)
		if err := b.readLog(ctx, podName, log, r == nil || r.commandRuns()); err != nil {
			b.opts.Logger.WithField("job", job).WithError(err).Debug("cannot follow a log; will try again")
			pause = b.opts.PollInterval
		}
		select {
		case <-ctx.Done():
		case <-log.wanted.Done():
		case <-time.After(pause):
		}
	}
}

// KeepLog completes the copy of what a job's command has written to either stream.
// If that may lack something, a note in the file stderr says so.
func (b *Backend) KeepLog(ctx context.Context, job queue.Job, stdout, stderr string) error {
	records, err := b.find(ctx, []queue.Job{job})
	if err != nil || records[0] == nil {
		return err
	}
	p, ok := records[0].pod()
	if !ok && job.Started {
		return (&logFile{stdout: stdout, stderr: stderr}).note(noteGap)
	} else if !ok || !p.started {
		return nil
	}
	log := b.logs.of(job.ID, p, stdout, stderr)
	log.takeOver(ctx, !records[0].commandRuns())
	defer log.reading.Unlock()
	if log.complete {
		return nil
	}
	return b.readLog(ctx, p.Name, log, false)
}

// takeOver ends any follower, and locks reading. A follower may be behind, in a file
// that the node has rotated away, so it may be left to finish while it gets on.
func (l *podLog) takeOver(ctx context.Context, letFinish bool) {
	l.want()
	locked := make(chan struct{})
	go func() {
		l.reading.Lock()
		close(locked)
	}()
	for before := int64(-1); letFinish && before != l.received.Load(); {
		before = l.received.Load()
		select {
		case <-locked:
			return
		case <-ctx.Done():
		case <-time.After(briefly):
		}
		letFinish = ctx.Err() == nil
	}
	l.stopFollowing()
	<-locked
}

// readLog reads a log once: as far as it goes, which completes it, or with follow
// for as long as its node will send.
func (b *Backend) readLog(ctx context.Context, podName string, log *podLog, follow bool) error {
	log.file.doubt = log.file.doubt || time.Since(log.readUntil) > briefly
	stream, err := b.api.request("GET", pods).Name(podName).SubResource("log").Param("container", mainContainer).
		Param("timestamps", "true").Param("follow", strconv.FormatBool(follow)).Stream(ctx)
	if err == nil {
		err = log.file.absorb(countedReader{stream, &log.received})
		_ = stream.Close() // All has been read that will be.
		if err == nil || ctx.Err() != nil {
			log.readUntil = time.Now()
		}
	}
	gone := apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) || err != nil && strings.Contains(err.Error(), logGone)
	switch {
	case errors.Is(err, errLogFull):
		log.complete = true
	case err != nil && (follow || !gone):
		return fmt.Errorf("cannot read the log of pod %s: %w", podName, err)
	case !follow:
		log.complete = true
		if log.file.doubt {
			return log.file.note(noteGap)
		}
	}
	return nil
}

type countedReader struct {
	io.Reader
	count *atomic.Int64
}

func (r countedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count.Add(int64(n))
	return n, err
}
