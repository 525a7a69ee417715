package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// Living returns the cluster's instances that are not gone.
func Living(ctx context.Context, c Cloud) ([]Instance, error) {
	instances, err := c.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list the instances: %w", err)
	}
	return slices.DeleteFunc(instances, func(i Instance) bool { return i.Phase == Gone }), nil
}

// LeaderRequest returns the launch of the settings' leader.
func (s *Settings) LeaderRequest(ctx context.Context) (Request, error) {
	if s.Leader == nil {
		return Request{}, s.Errorf("Leader", "is missing").Fix("give its Type, Zone and Machine")
	}
	marks := Marks{Pool: LeaderPool, Token: uuid.NewString(), Price: PriceOf(s.Leader.Price)}
	return s.NewRequest(ctx, marks, Market{Type: s.Leader.Type, Zone: s.Leader.Zone}, 1)
}

// LaunchLeader makes a cluster's security group and leader, and waits until the
// cloud lists the leader with an address. It refuses a name that is in use.
func LaunchLeader(ctx context.Context, account Account, s *Settings) (leader Instance, err error) {
	request, err := s.LeaderRequest(ctx)
	if err != nil {
		return leader, err
	}
	instances, err := Living(ctx, account)
	if err != nil {
		return leader, err
	}
	if len(instances) > 0 {
		return leader, s.Errorf("Name", "cluster %s exists, with instance %s", s.Name, instances[0].ID).Fix("choose another name, or destroy it first")
	}
	if err := account.MakeGroup(ctx, s.Leader.Zone, s.Leader.SSHFrom); err != nil {
		return leader, fmt.Errorf("cannot make the security group: %w", err)
	}
	_, launchErr := account.Launch(ctx, request)
	if ClassOf(launchErr) != "" {
		return leader, advice.Errorf("cannot launch the leader: %w", launchErr).Fix("launch again, or destroy the security group that was made")
	}
	// After an unknown outcome, too, the list tells.
	err = retry(ctx, s, func() error {
		instances, err := Living(ctx, account)
		at := slices.IndexFunc(instances, func(i Instance) bool { return i.Marks.Token == request.Marks.Token && i.Address != "" })
		if at < 0 {
			return cmp.Or(err, launchErr, errors.New("the cloud does not list it"))
		}
		leader = instances[at]
		return nil
	})
	if err != nil {
		return leader, advice.Errorf("the leader may have started: %w", err).Fix("look with the list command before you launch again")
	}
	return leader, nil
}

// Destroy terminates the instances, waits until they are gone, and deletes the
// cluster's groups. It fails if any other instance has shown by then.
func Destroy(ctx context.Context, account Account, s *Settings, instances []Instance) error {
	left, err := Living(ctx, account)
	if err != nil {
		return err
	}
	// One may have lost our tag while the operator was asked.
	instances = slices.DeleteFunc(slices.Clone(instances), func(i Instance) bool { return !hasID(left, i.ID) })
	if err := account.Terminate(ctx, instances); err != nil {
		return fmt.Errorf("cannot terminate: %w", err)
	}
	err = retry(ctx, s, func() (err error) {
		left, err = Living(ctx, account)
		for _, instance := range instances {
			if hasID(left, instance.ID) {
				return fmt.Errorf("%s is still there", instance.ID)
			}
		}
		return err
	})
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%s has shown since", left[0].ID)
	}
	if err == nil {
		err = account.DeleteGroups(ctx)
	}
	if err != nil {
		return advice.Errorf("not all is gone: %w", err).Fix("run destroy again")
	}
	return nil
}

func hasID(instances []Instance, id string) bool {
	return slices.ContainsFunc(instances, func(i Instance) bool { return i.ID == id })
}

// retry tries until it succeeds, for as long as a cloud's list may lag.
func retry(ctx context.Context, s *Settings, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(backoff.NewConstantBackOff(min(s.PollInterval, 5*time.Second))), backoff.WithMaxElapsedTime(ListingLag))
	return err
}
