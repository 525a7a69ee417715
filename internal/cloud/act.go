package cloud

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
)

// workers bounds the joins and removals that run at once.
const workers = 8

// carryOut does the steps of a decision. Terminations come first, while the look
// that allowed them is freshest.
func (s *Scaler) carryOut(ctx context.Context, steps []step) {
	due := map[Action][]*node{}
	for _, st := range steps {
		n := st.node
		if st.action == closeHost || st.action == terminate {
			s.beginLeaving(n, st.reason)
		}
		if st.action != wait && st.action != join || st.reason != n.reason {
			s.logOf(n).WithFields(logrus.Fields{"Action": cmp.Or(st.action, "keep"), "Reason": st.reason}).Info("node")
		}
		n.reason = st.reason
		n.sawBooting = n.sawBooting || st.reason == Booting
		due[st.action] = append(due[st.action], n)
	}
	s.terminate(ctx, due[terminate])
	_ = s.close(ctx, due[closeHost])
	s.reopen(ctx, due[reopen])
	s.remove(ctx, due[remove], due[forget])
	s.join(ctx, due[join])
}

func (s *Scaler) logOf(n *node) *logrus.Entry {
	return s.log.WithFields(logrus.Fields{"Instance": n.ID, "Pool": n.Marks.Pool, "Host": n.host.Name})
}

func (s *Scaler) beginLeaving(n *node, why Reason) {
	if why == Unused && n.leaving == "" && !n.used {
		s.obstacles.emptyNodes[n.Marks.Pool]++
	}
	n.leaving = why
	s.obstacles.judgeBoot(n, s.settings)
}

// callFor makes one call for all the nodes. With none, an earlier failure of that
// call no longer matters.
func (s *Scaler) callFor(ctx context.Context, action Action, nodes []*node, do func(context.Context) error) error {
	if len(nodes) == 0 {
		delete(s.failures, string(action))
		return nil
	}
	return s.call(ctx, string(action), do)
}

func hostNames(nodes []*node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.host.Name
	}
	return names
}

func (s *Scaler) terminate(ctx context.Context, nodes []*node) {
	instances := make([]Instance, len(nodes))
	for i, n := range nodes {
		instances[i] = n.Instance
	}
	err := s.callFor(ctx, terminate, nodes, func(ctx context.Context) error { return s.cloud.Terminate(ctx, instances) })
	for _, n := range nodes {
		n.terminateAt, n.terminated = time.Now(), err == nil
		s.hurry = s.hurry || n.terminated
	}
}

func (s *Scaler) close(ctx context.Context, nodes []*node) error {
	err := s.callFor(ctx, closeHost, nodes, func(ctx context.Context) error { return s.cluster.Close(ctx, hostNames(nodes)) })
	if err != nil {
		return err
	}
	for _, n := range nodes {
		s.hurry = s.hurry || n.closedAt.IsZero()
		n.closedAt = time.Now()
	}
	return nil
}

func (s *Scaler) reopen(ctx context.Context, nodes []*node) {
	err := s.callFor(ctx, reopen, nodes, func(ctx context.Context) error { return s.cluster.Open(ctx, hostNames(nodes)) })
	for _, n := range nodes {
		n.closedAt = time.Time{} // Even a failed call may have opened it.
		if err == nil {
			n.leaving, n.host.Closed, n.idleFor = "", false, 0
		}
	}
}

// callEach makes a call for each node, some at a time, and returns each result.
func (s *Scaler) callEach(ctx context.Context, action Action, nodes []*node, do func(context.Context, *node) error) []error {
	errs := make([]error, len(nodes))
	_ = s.callFor(ctx, action, nodes, func(ctx context.Context) error {
		var group errgroup.Group
		group.SetLimit(workers)
		for i, n := range nodes {
			group.Go(func() error {
				errs[i] = do(ctx, n)
				return errs[i]
			})
		}
		return group.Wait()
	})
	return errs
}

func (s *Scaler) join(ctx context.Context, nodes []*node) {
	errs := s.callEach(ctx, join, nodes, func(ctx context.Context, n *node) error { return s.cluster.Join(ctx, n.Instance) })
	for i, n := range nodes {
		n.joinedAt, n.joinFailed = time.Now(), errs[i] != nil
	}
}

// remove takes gone nodes' hosts out of the cluster, and forgets those nodes and
// the ones that are done.
func (s *Scaler) remove(ctx context.Context, nodes, done []*node) {
	errs := s.callEach(ctx, remove, nodes, func(ctx context.Context, n *node) error {
		return s.cluster.Remove(ctx, n.Instance, n.host.Name)
	})
	for i, n := range nodes {
		if errs[i] == nil {
			done = append(done, n)
		}
	}
	for _, n := range done {
		s.counts.Ended[n.reason]++
	}
	s.nodes = slices.DeleteFunc(s.nodes, func(n *node) bool { return n.Phase == Gone && slices.Contains(done, n) })
}

// lostUnderJobs returns the nodes whose hosts still have jobs, though their
// instances are gone or going. A shutdown may end the jobs before we can.
func (s *Scaler) lostUnderJobs() (lost []*node) {
	now, shared := time.Now(), sharedNames(s.nodes)
	for _, n := range s.nodes {
		going := n.Phase == Stopping || n.Phase == Stopped
		gone := n.Phase == Gone && (n.justLost(now) || n.hostIsDead(now) && !shared[n.host.Name])
		if n.host.Jobs > 0 && (going || gone) {
			lost = append(lost, n)
		}
	}
	return lost
}

// report tells the dispatcher what can be had, what is coming and what is lost.
func (s *Scaler) report(ctx context.Context, d decision, lost []*node) {
	supply := capacity.Supply{Outlooks: d.outlooks, Lost: hostNames(lost)}
	for _, offer := range s.offers {
		supply.Kinds = append(supply.Kinds, offer.Kind)
	}
	if s.call(ctx, "report", func(ctx context.Context) error { return s.dispatcher.Report(ctx, supply) }) == nil {
		for _, n := range lost {
			n.lossReported = n.Phase == Gone
		}
	}
}

// ErrNoSuchNode is the error of a name that is no living node's.
var ErrNoSuchNode = errors.New("there is no such node")

// Drain closes the node with an instance id or host name. It is terminated once
// its jobs have ended.
func (s *Scaler) Drain(ctx context.Context, name string) error {
	if err := s.take(ctx); err != nil {
		return err
	}
	defer s.release()
	i := slices.IndexFunc(s.nodes, func(n *node) bool {
		return n.Phase == Alive && name != "" && (n.ID == name || n.Name == name || n.host.Name == name)
	})
	if i < 0 {
		return ErrNoSuchNode
	}
	n := s.nodes[i]
	if !n.inCluster {
		return errors.New("it has not joined yet, and cannot be closed; one that never joins is terminated by itself")
	}
	n.leaving, s.hurry = Asked, true
	return s.close(ctx, []*node{n})
}
