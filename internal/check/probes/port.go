package probes

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
)

// lockState is what is known of the lock that a running dispatcher holds.
type lockState int

const (
	lockUnknown lockState = iota
	lockFree
	lockHeld
)

// probeLock is Probe, for a probe that also tells the lock's state.
func (c *checkup) probeLock(ctx context.Context, topic string, try func(context.Context) (lockState, check.Finding)) lockState {
	var found atomic.Int32 // The probe may outlive this call.
	c.Probe(ctx, topic, func(ctx context.Context) check.Finding {
		state, f := try(ctx)
		found.Store(int32(state))
		return f
	})
	return lockState(found.Load())
}

func tryPort(endpoints []endpoint.Endpoint, lock lockState, withArvados bool) check.Finding {
	l, at, err := endpoint.Listen(endpoints)
	inUse := errors.Is(err, syscall.EADDRINUSE)
	if inUse && withArvados { // The stock dispatcher has this port, and not always our lock.
		text, _ := advice.Parts(err)
		err = advice.Errorf("%s", text).Fix("this is expected while the old dispatcher, arvados-dispatch-lsf, runs on this host, " +
			"and passes when you stop it to move over; otherwise stop what listens there, or choose another port")
	}
	switch {
	case err == nil:
		_ = l.Close()
		return check.Pass("%s is free", at.Address)
	case inUse && lock == lockHeld:
		return check.Note("in use, as it is while a dispatcher runs on this host")
	case inUse && lock == lockUnknown: // It may be a standby's.
		return check.WarnOf(err, "")
	}
	return Refusal(err)
}
