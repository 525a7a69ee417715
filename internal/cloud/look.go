package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// look asks the cloud, then the cluster.
func (s *Scaler) look(ctx context.Context) error {
	err := s.lookAtCloud(ctx)
	if err == nil {
		err = s.lookAtCluster(ctx)
	}
	s.looked = err == nil
	return err
}

func (s *Scaler) lookAtCloud(ctx context.Context) error {
	began := time.Now()
	var listed []Instance
	err := s.call(ctx, "list", func(ctx context.Context) (err error) {
		listed, err = s.cloud.List(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot list the instances: %w", err)
	}
	s.listed = true
	s.takeIn(listed, began)
	if unlisted := s.markUnlisted(listed); len(unlisted) > 0 {
		// If this fails, they stay as they were.
		_ = s.call(ctx, "confirm", func(ctx context.Context) error {
			gone, err := s.cloud.Confirm(ctx, unlisted)
			s.takeIn(gone, began)
			return err
		})
	} else {
		delete(s.failures, "confirm")
	}
	s.nodes = slices.DeleteFunc(s.nodes, func(n *node) bool { return n.Phase == Disowned })
	s.leaders = slices.DeleteFunc(listed, func(i Instance) bool { return i.Marks.Pool != LeaderPool || i.Phase == Gone })
	s.launches = slices.DeleteFunc(s.launches, func(l *launch) bool { return l.settled(began, s.settings) })
	slices.SortFunc(s.nodes, func(a, b *node) int { return cmp.Or(a.Launched.Compare(b.Launched), cmp.Compare(a.ID, b.ID)) })
	return nil
}

// takeIn brings the nodes up to date.
func (s *Scaler) takeIn(listed []Instance, began time.Time) {
	byID := make(map[string]*node, len(s.nodes))
	for _, n := range s.nodes {
		byID[n.ID] = n
	}
	for _, instance := range listed {
		n := byID[instance.ID]
		if n == nil && instance.Marks.Pool != LeaderPool && s.isNews(instance) {
			n = s.adopt(instance)
			byID[n.ID] = n
		}
		if n != nil && n.Phase != Gone {
			n.update(instance, began)
		}
	}
}

// markUnlisted returns the nodes that the list lacks, and that are not known to be gone.
func (s *Scaler) markUnlisted(listed []Instance) (unlisted []Instance) {
	seen := make(map[string]bool, len(listed))
	for _, instance := range listed {
		seen[instance.ID] = true
	}
	for _, n := range s.nodes {
		n.unlisted = !seen[n.ID]
		if n.unlisted && n.Phase != Gone {
			unlisted = append(unlisted, n.Instance)
		}
	}
	return unlisted
}

// isNews reports whether an instance that is no node should become one. A gone
// one should if it ended before it was ever listed, and not if it was forgotten.
func (s *Scaler) isNews(instance Instance) bool {
	l := s.launchOf(instance)
	return instance.Phase != Gone || l != nil && !slices.Contains(l.Listed, instance.ID)
}

func (s *Scaler) launchOf(instance Instance) *launch {
	if i := slices.IndexFunc(s.launches, func(l *launch) bool { return l.Marks.Token == instance.Marks.Token }); i >= 0 {
		return s.launches[i]
	}
	return nil
}

func (s *Scaler) adopt(instance Instance) *node {
	n := &node{Instance: instance}
	if l := s.launchOf(instance); l != nil && !slices.Contains(l.Listed, instance.ID) {
		l.Listed = append(l.Listed, instance.ID)
	}
	s.nodes = append(s.nodes, n)
	return n
}

// update keeps the name and address, which a cloud drops when an instance ends.
func (n *node) update(instance Instance, listBegan time.Time) {
	if n.Address == "" && instance.Address != "" {
		n.unreadyFor = 0 // Only now can it be joined, or found in the cluster.
	}
	instance.Name, instance.Address = cmp.Or(instance.Name, n.Name), cmp.Or(instance.Address, n.Address)
	n.Instance = instance
	if instance.Phase != Gone {
		n.lastListed = listBegan
	}
}

func (s *Scaler) lookAtCluster(ctx context.Context) error {
	began := time.Now()
	instances := make([]Instance, len(s.nodes))
	for i, n := range s.nodes {
		instances[i] = n.Instance
	}
	var hosts map[string]Host
	err := s.call(ctx, "hosts", func(ctx context.Context) (err error) {
		hosts, err = s.cluster.Hosts(ctx, instances)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot list the cluster's hosts: %w", err)
	}
	elapsed := min(began.Sub(s.lookBegan), s.settings.polls(2))
	s.lookBegan = began
	for _, n := range s.nodes {
		host, inCluster := hosts[n.ID]
		if host.Jobs > 0 && !n.used && !n.heir {
			delete(s.obstacles.emptyNodes, n.Marks.Pool)
		}
		if n.mayBeForerunners(host, began, s.settings) {
			host.Ready = false
		}
		n.observe(host, inCluster, began, elapsed)
		s.obstacles.judgeBoot(n, s.settings)
	}
	shared := sharedNames(s.nodes)
	for _, n := range s.nodes {
		n.doubtJobs(shared[n.host.Name], began, s.settings)
	}
	return nil
}
