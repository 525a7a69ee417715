package dispatch

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const (
	// outlookLife is how long a scaler's words are passed on once it falls silent.
	outlookLife = 5 * time.Minute
	// lossWindow is for how long after a host's loss a job that ends there is taken
	// to have died with it. It is too short for a new host to take the name.
	lossWindow = 30 * time.Second
)

// supply is what a scaler has reported. Without one it is empty, and changes nothing.
type supply struct {
	kinds      []capacity.Kind
	outlooks   map[capacity.Need]string
	lostAt     map[string]time.Time // By host.
	reportedAt time.Time
}

// SetSupply returns ErrStandby if the report names lost hosts, and no listing of
// jobs has yet come to hold them against.
func (d scalable) SetSupply(report capacity.Supply) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	now, old := time.Now(), d.supply
	d.supply = supply{kinds: report.Kinds, outlooks: map[capacity.Need]string{}, lostAt: map[string]time.Time{}, reportedAt: now}
	for _, outlook := range report.Outlooks {
		d.supply.outlooks[outlook.Need] = outlook.Text
	}
	for host, at := range old.lostAt {
		if now.Sub(at) < lossWindow {
			d.supply.lostAt[host] = at
		}
	}
	for _, host := range report.Lost {
		d.supply.lostAt[host] = now
	}
	l := d.loop
	if l != nil && l.ready() {
		l.followSupply(old, report.Lost)
		signal(l.kick)
	} else if len(report.Lost) > 0 {
		return ErrStandby
	}
	return nil
}

// followSupply marks the jobs on lost hosts, while the scheduler still says where
// they ran, and touches the pending ones whose prospects have changed.
func (l *loop) followSupply(old supply, lost []string) {
	newKinds := !reflect.DeepEqual(old.kinds, l.supply.kinds)
	if !newKinds && len(lost) == 0 && maps.Equal(old.outlooks, l.supply.outlooks) {
		return
	}
	for job := range l.jobs.snapshot.All() {
		switch e := l.entries[job.Container]; {
		case e == nil || !job.Alive():
		case job.Phase != queue.Pending:
			if slices.Contains(lost, job.Host) {
				e.editSetbacks().lostJob = job.ID
			}
		case newKinds || old.prospect(e, job) != l.supply.prospect(e, job):
			l.touch(e)
		}
	}
}

// expireOutlooks stops promising nodes for a scaler that has fallen silent.
func (l *loop) expireOutlooks() {
	if old := l.supply; len(old.outlooks) > 0 && time.Since(old.reportedAt) > outlookLife {
		l.supply.outlooks = nil
		l.followSupply(old, nil)
	}
}

// A prospect is what a scaler can do for one job.
type prospect struct {
	addable bool // It could add a node that holds the job.
	outlook string
}

func (s *supply) prospect(e *entry, job queue.Job) prospect {
	if len(s.kinds) == 0 || e.spec == nil {
		return prospect{}
	}
	need, _ := needOf(e.spec, cmp.Or(job.Queue, e.route))
	return prospect{slices.ContainsFunc(s.kinds, func(k capacity.Kind) bool { return k.Holds(need) }), s.outlooks[need]}
}

// addTo puts a scaler's words on the explanation of a wait for room.
func (p prospect) addTo(why Explanation) Explanation {
	if p.outlook != "" && slices.Contains([]Reason{ReasonClusterBusy, ReasonNoSuitableHost, ReasonHostsDown, ReasonPending}, why.Reason) {
		why.Help = p.outlook
	}
	return why
}

// withLoss gives a failed job its true cause if its host was lost. To the
// scheduler, the scaler that ends such a job is just an administrator.
func (s *supply) withLoss(e *entry, job queue.Job) queue.Job {
	at, lost := s.lostAt[job.Host]
	marked := job.ID != "" && e.readSetbacks().lostJob == job.ID
	if !failed(job) || !marked && (!lost || time.Since(at) >= lossWindow) {
		return job
	}
	job.Cause, job.Text = queue.CauseHostLost, capacity.InstanceGone
	if e.spec != nil && e.spec.Preemptible {
		job.Cause = queue.CausePreempted
	}
	return job
}
