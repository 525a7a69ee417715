package arvados

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// update is the fields of a container that we write.
type update struct {
	State string `json:"state,omitempty"`
	// LockedBy makes Arvados refuse the update unless that token has the lock.
	LockedBy      string `json:"locked_by_uuid,omitempty"`
	RuntimeStatus status `json:"runtime_status"`
}

func updating(id string, fields update) call {
	return call{http.MethodPut, "containers/" + id, url.Values{"container": {jsonText(fields)}, "select": {jsonText(allFields)}}}
}

// write makes one write, whose reply is r with the fields that Arvados sends,
// and returns the container as it then is. Arvados refuses a write that no
// longer applies just as it does one that is broken, so after a refusal the
// record decides: it is an error only if the write still applies.
func (u *Upstream) write(ctx context.Context, verb string, r record, write call, applies func(dispatch.Container) bool) (dispatch.Container, error) {
	id := r.UUID
	if !u.Owns(id) {
		return dispatch.Container{ID: id, State: dispatch.NotFound}, nil
	}
	var now dispatch.Container
	err := u.identify(ctx)
	if err == nil {
		_, err = u.api.do(ctx, write, &r)
	}
	if err == nil {
		now, err = u.container(r)
		u.held.observe(now)
	} else if refused(err) {
		if now, readErr := u.getOne(ctx, id); readErr == nil && !applies(now) {
			return now, nil
		}
	}
	if err != nil {
		return dispatch.Container{}, fmt.Errorf("cannot %s %s: %w", verb, id, err)
	}
	return now, nil
}

// Lock takes a container. Finding it Locked by us already is an error, since
// the caller would otherwise take an attempt under way for a new one.
func (u *Upstream) Lock(ctx context.Context, c dispatch.Container) (dispatch.Container, error) {
	if u.Owns(c.ID) {
		// Should the reply be lost, Changes must still follow it.
		u.held.observe(dispatch.Container{ID: c.ID, State: dispatch.Locked, Priority: c.Priority})
	}
	lock := call{method: http.MethodPost, path: "containers/" + c.ID + "/lock"}
	got, err := u.write(ctx, "lock", record{UUID: c.ID, LockCount: c.Attempt + 1}, lock, func(now dispatch.Container) bool {
		return now.State == dispatch.Queued && now.Priority > 0 || lockedByUs(now)
	})
	if err == nil && lockedByUs(got) {
		u.tellEarlierDeath(ctx, c.ID)
	}
	return got, err
}

func lockedByUs(c dispatch.Container) bool { return c.State == dispatch.Locked && !c.Foreign }

// Unlock gives a container back. If that was its last attempt, it is cancelled
// instead.
func (u *Upstream) Unlock(ctx context.Context, c dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	// Unlocking erases runtime_status, so the cause goes in the log, and with the next lock.
	if cause := why.Job.Cause; cause != "" && cause != queue.CauseUnwanted {
		if err := u.log(ctx, c.ID, why.String()); refused(err) {
			u.logger.WithError(err).WithField("container", c.ID).Warn("cannot log why the job failed")
		} else if err != nil {
			return dispatch.Container{}, fmt.Errorf("cannot log why the job of %s failed: %w", c.ID, err)
		}
		if u.isLastAttempt(c) { // Arvados's own cancel would not say why.
			why.Help = strings.TrimSpace(fmt.Sprintf("%s That was attempt %d, the last that Containers.MaxDispatchAttempts allows.", why.Help, c.Attempt))
			return u.cancel(ctx, c, why, lockedByUs)
		}
		u.deaths.keep(c, why)
	}
	unlock := call{method: http.MethodPost, path: "containers/" + c.ID + "/unlock"}
	return u.write(ctx, "unlock", record{UUID: c.ID, LockCount: c.Attempt}, unlock, lockedByUs)
}

func (u *Upstream) log(ctx context.Context, id, text string) error {
	var entry struct {
		ObjectUUID string `json:"object_uuid"`
		EventType  string `json:"event_type"`
		Properties struct {
			Text string `json:"text"`
		} `json:"properties"`
	}
	entry.ObjectUUID, entry.EventType, entry.Properties.Text = id, "dispatch", clip(text, maxStatusText)+"\n"
	_, err := u.api.do(ctx, call{http.MethodPost, "logs", url.Values{"log": {jsonText(entry)}}}, new(json.RawMessage))
	return err
}

// Cancel ends a container that is Queued or that we hold.
func (u *Upstream) Cancel(ctx context.Context, c dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	return u.cancel(ctx, c, why, func(now dispatch.Container) bool { return now.State == dispatch.Queued || holds(now) })
}

// Finish cancels a container that is still Running: only crunch-run can
// complete one, and its job is over.
func (u *Upstream) Finish(ctx context.Context, c dispatch.Container, how dispatch.Outcome) (dispatch.Container, error) {
	return u.cancel(ctx, c, how, func(now dispatch.Container) bool { return now.State == dispatch.Running && !now.Foreign })
}

func (u *Upstream) cancel(ctx context.Context, c dispatch.Container, why dispatch.Outcome, applies func(dispatch.Container) bool) (dispatch.Container, error) {
	err := u.identify(ctx)
	if err == nil && (c.Memo == "" || !applies(c)) {
		c, err = u.getOne(ctx, c.ID)
	}
	if err != nil || !applies(c) {
		return c, err
	}
	fields := update{State: "Cancelled", RuntimeStatus: parseStatus(c.Memo)}
	fields.RuntimeStatus.clearNote()
	if holds(c) {
		fields.LockedBy = u.me()
	}
	if holds(c) && c.Priority == 0 && (why.Reason == dispatch.ReasonNotWanted || why.Job.Cause == queue.CauseUnwanted) {
		// Its user asked for this, so it is no error.
		fields.RuntimeStatus.setNote(why.Explanation)
	} else {
		// A Queued container has no lock to guard it, but the error does as
		// well: Arvados refuses it on one that has ended or is another's.
		fields.RuntimeStatus.addError(why.String())
	}
	return u.write(ctx, "cancel", record{UUID: c.ID}, updating(c.ID, fields), func(now dispatch.Container) bool {
		return applies(now) && holds(now) == holds(c)
	})
}

// Note puts the reason for a wait in runtime_status, or takes it out. Arvados
// replaces that field whole, so Note reads it first, and writes only a change.
func (u *Upstream) Note(ctx context.Context, c dispatch.Container, why dispatch.Explanation) error {
	c, err := u.getOne(ctx, c.ID)
	if err != nil || !holds(c) {
		return err
	}
	s := parseStatus(c.Memo)
	before := jsonText(s)
	s.clearNote()
	s.setNote(why)
	if jsonText(s) == before {
		return nil
	}
	_, err = u.write(ctx, "leave a note on", record{UUID: c.ID}, updating(c.ID, update{RuntimeStatus: s}), holds)
	return err
}
