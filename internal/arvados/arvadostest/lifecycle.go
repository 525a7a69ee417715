package arvadostest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

const noStatus = "{}"

// row is a container in the database.
type row struct {
	Container
	*detail
	created, modified int64 // Microseconds.
	started           int64 // Microseconds, or zero.
	requested         int64 // When its request was made, in milliseconds.
	count             int   // How many containers its request has had.
	children          []*row
}

func (r *row) priorityAt(level int) int64 {
	if level == 0 {
		return 0
	}
	return int64(level)<<50 - r.requested
}

func (r *row) held() bool { return r.State == Locked || r.State == Running }

// caller is who writes, and the uuid of their token.
type caller struct {
	who   Actor
	token string
}

// change is the fields of an update.
type change struct {
	State         State           `json:"state,omitempty"`
	LockedBy      string          `json:"locked_by_uuid,omitempty"`
	RuntimeStatus json.RawMessage `json:"runtime_status,omitempty"`
	ExitCode      *int            `json:"exit_code,omitempty"`
}

var transitions = map[State][]State{
	Queued:   {Locked, Cancelled},
	Locked:   {Queued, Running, Cancelled},
	Running:  {Complete, Cancelled},
	Complete: {Cancelled},
}

func (s *Server) lock(r *row, by caller) error {
	switch {
	case r.State != Queued:
		return invalid("#<ArvadosModel::LockFailedError: cannot lock when %s>", r.State)
	case r.Priority <= 0:
		return invalid("#<ArvadosModel::LockFailedError: cannot lock when priority<=0>")
	}
	next := r.Container
	next.State = Locked
	s.commit(r, by, KindLock, next)
	return nil
}

func (s *Server) unlock(r *row, by caller) error {
	switch {
	case r.State != Locked:
		return invalid("#<ArvadosModel::InvalidStateTransitionError: cannot unlock when %s>", r.State)
	case r.LockedBy != by.token:
		return errNotHolder
	}
	next := r.Container
	next.State = Queued
	s.commit(r, by, KindUnlock, next)
	return nil
}

func (s *Server) update(r *row, by caller, c change) error {
	next := r.Container
	next.State = cmp.Or(c.State, r.State)
	if c.ExitCode != nil {
		next.ExitCode = c.ExitCode
	}
	if c.RuntimeStatus != nil {
		var err error
		if next.RuntimeStatus, err = normalStatus(c.RuntimeStatus); err != nil {
			return err
		}
	}
	moves, holder := next.State != r.State, r.LockedBy == by.token
	mayWriteStatus := holder && next.State != Queued || r.State == Queued && next.State == Cancelled
	switch {
	case moves && !slices.Contains(transitions[r.State], next.State):
		return invalid("State cannot change from %s to %s", r.State, next.State)
	case c.LockedBy != "" && c.LockedBy != r.LockedBy:
		return invalid("Locked by uuid '%s' not found", c.LockedBy)
	case moves && r.held() && !holder && next.State != Cancelled:
		return errNotHolder
	case moves && next.State == Locked && r.Priority <= 0:
		return invalid("State cannot change to Locked when priority<=0")
	case next.RuntimeStatus != r.RuntimeStatus && !mayWriteStatus:
		return invalid("Runtime status cannot be modified in state '%s'", next.State)
	case c.ExitCode != nil && (!holder || r.State != Running):
		return invalid("Exit code cannot be modified in state '%s'", next.State)
	}
	s.commit(r, by, KindUpdate, next)
	return nil
}

// normalStatus checks a runtime_status, and spells equal ones alike.
func normalStatus(raw []byte) (string, error) {
	var status object
	if err := unmarshal(raw, &status); err != nil || status == nil {
		return "", invalid("Runtime status must be a Hash")
	}
	for _, key := range []string{"error", "errorDetail", "warning", "warningDetail", "activity", "preemptionNotice"} {
		if value, set := status[key]; set {
			if _, isText := value.(string); !isText {
				return "", invalid("Runtime status '%s' value must be a string", key)
			}
		}
	}
	text := marshal(status)
	if bytes.Contains(bytes.ReplaceAll(text, []byte(`\\`), nil), []byte(`\u0000`)) {
		return "", invalid("#<ActiveRecord::StatementInvalid: unsupported Unicode escape sequence>")
	}
	return string(text), nil
}

// commit stores an accepted write, with all that follows from its new state.
func (s *Server) commit(r *row, by caller, kind Kind, next Container) {
	from := r.State
	switch {
	case next.State == from || next.State == Running:
	case next.State == Locked:
		next.LockedBy = by.token
		next.LockCount++
	case next.State == Queued && next.LockCount >= s.opts.MaxDispatchAttempts:
		next.State, next.LockedBy = Cancelled, ""
		next.RuntimeStatus = string(marshal(object{"error": fmt.Sprintf(
			"Failed to start container.  Cancelled after exceeding 'Containers.MaxDispatchAttempts' (lock_count=%d)", next.LockCount)}))
	case next.State == Queued:
		next.LockedBy, next.RuntimeStatus = "", noStatus
	default:
		next.LockedBy = ""
	}
	if next.LockedBy != r.LockedBy {
		s.announceToken(next.LockedBy != "")
	}
	if next != r.Container {
		s.unindex(r)
		r.Container, r.modified = next, max(s.stamp(), r.modified+1)
		if r.State == Running && from != Running {
			r.started = r.modified
		}
		s.index(r)
	}
	s.record(Event{Who: by.who, Kind: kind, From: from, Container: next})
	s.announceContainer(r, from)
	if ends := next.State == Complete || next.State == Cancelled; ends && from != Complete && from != Cancelled {
		s.settleRequest(r)
	}
}

// settleRequest gives up an ended container's children, then retries or ends
// its request.
func (s *Server) settleRequest(r *row) {
	for _, child := range r.children {
		s.setPriority(child, 0)
		s.announceRequest(child, "update", "Committed")
	}
	if r.State != Cancelled || r.Priority == 0 || r.count >= s.opts.ContainerCountMax {
		s.announceRequest(r, "update", "Final")
		return
	}
	s.insert(&row{
		Container: Container{UUID: s.newUUID("dz642"), State: Queued, Priority: r.Priority, RuntimeStatus: noStatus},
		detail:    r.detail, created: s.stamp(), requested: r.requested, count: r.count + 1,
	}, Arvados, r.UUID)
}

func (s *Server) insert(r *row, who Actor, replaces string) {
	r.modified = r.created
	s.rows[r.UUID] = r
	s.order = append(s.order, r)
	s.index(r)
	s.record(Event{Who: who, Kind: KindAdd, Container: r.Container, Text: replaces})
	s.announceContainer(r, "")
	if replaces == "" {
		s.announceRequest(r, "create", "Committed")
	} else {
		s.announceRequest(r, "update", "Committed")
	}
}

func (s *Server) setPriority(r *row, priority int64) {
	if s.rows[r.UUID] != r || r.State == Complete || r.State == Cancelled {
		return
	}
	s.unindex(r)
	r.Priority = priority
	s.index(r)
	s.record(Event{Who: User, Kind: KindPriority, From: r.State, Container: r.Container})
	for _, child := range r.children {
		s.setPriority(child, priority)
	}
}

// stamp returns a modified_at. Stamps differ even while a fake clock stands.
func (s *Server) stamp() int64 {
	s.lastStamp = max(time.Now().UnixMicro(), s.lastStamp+1)
	if lag := s.commitLag.Microseconds(); lag > 0 {
		return s.lastStamp - s.rand.Int64N(lag)
	}
	return s.lastStamp
}

func (s *Server) newUUID(infix string) string {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyz"
	var tail [15]byte
	for i := range tail {
		tail[i] = alphabet[s.rand.IntN(len(alphabet))]
	}
	return s.opts.Cluster + "-" + infix + "-" + string(tail[:])
}

// refusal is an error reply.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

var (
	errNoPath    = &refusal{http.StatusNotFound, "Path not found"}
	errNotHolder = &refusal{http.StatusForbidden, "#<ArvadosModel::PermissionDeniedError: locked by a different token>"}
)

func invalid(format string, args ...any) error {
	return &refusal{http.StatusUnprocessableEntity, fmt.Sprintf(format, args...)}
}

type object = map[string]any

// marshal encodes values that always can be.
func marshal(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}

// unmarshal keeps numbers exact: priorities do not fit a float64.
func unmarshal(text []byte, v any) error {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	return d.Decode(v)
}
