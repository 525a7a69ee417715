package arvadostest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Request is a user's container request. The zero Request is a small container
// of middling priority that completes at once.
type Request struct {
	// Priority is from 1 to 1000: 500 by default. Held overrides it with 0.
	Priority int
	Held     bool
	// Parent is a container whose exact priority this one takes, now and later.
	Parent string

	// User and Image tell users and images apart, by any number.
	User, Image int
	// VCPUs, RAM and KeepCacheDisk default to 1, 1 GiB and what Arvados picks.
	VCPUs                            int
	RAM, KeepCacheRAM, KeepCacheDisk int64
	// Tmp is the capacity of a tmp mount.
	Tmp                     int64
	GPUs                    int
	MaxRunTime              time.Duration
	Preemptible, Supervisor bool
	Partitions              []string
	// Record replaces container_image, mounts, runtime_constraints or
	// scheduling_parameters with any JSON, valid for Arvados or not.
	Record map[string]json.RawMessage
	// Behavior directs the stand-in for crunch-run.
	Behavior Behavior

	// UUID is random by default.
	UUID string
	// State is Queued by default. In any other, the root token has locked the
	// container once.
	State State
	// Age is how long ago the container was created and last modified.
	Age time.Duration
}

// detail is the part of a record that never changes.
type detail struct {
	fields   map[string]json.RawMessage
	behavior Behavior
	user     int
}

func (q Request) detail() *detail {
	ram := cmp.Or(q.RAM, 1<<30)
	if q.KeepCacheRAM == 0 && q.KeepCacheDisk == 0 {
		q.KeepCacheDisk = min(max(ram, 2<<30), 32<<30)
	}
	gpu := object{"device_count": 0, "driver_version": "", "hardware_target": []string{}, "stack": "", "vram": 0}
	if q.GPUs > 0 {
		gpu = object{"device_count": q.GPUs, "driver_version": "11.0", "hardware_target": []string{"8.0"}, "stack": "cuda", "vram": 0}
	}
	environment := object{}
	if q.Behavior != (Behavior{}) {
		environment[behaviorVariable] = string(marshal(q.Behavior))
	}
	fields := map[string]json.RawMessage{
		"container_image": marshal(fmt.Sprintf("5289303298011ba2079154d2%08x+216", 0xdf38f170+q.Image)),
		"environment":     marshal(environment),
		"mounts":          marshal(object{"/out": object{"kind": "tmp", "capacity": q.Tmp}}),
		"runtime_constraints": marshal(object{
			"API": q.Supervisor, "gpu": gpu, "vcpus": cmp.Or(q.VCPUs, 1), "ram": ram,
			"keep_cache_ram": q.KeepCacheRAM, "keep_cache_disk": q.KeepCacheDisk,
		}),
		"scheduling_parameters": marshal(object{
			"max_run_time": int64(q.MaxRunTime.Seconds()), "partitions": append([]string{}, q.Partitions...),
			"preemptible": q.Preemptible, "supervisor": q.Supervisor,
		}),
	}
	for name, value := range q.Record {
		fields[name] = value
	}
	return &detail{fields, q.Behavior, q.User}
}

// Add commits a request, and returns its container's uuid.
func (s *Server) Add(q Request) string { return s.AddMany(1, q)[0] }

// AddMany commits n equal requests at once, as if a millisecond apart.
func (s *Server) AddMany(n int, q Request) []string {
	d := q.detail()
	level := cmp.Or(q.Priority, 500)
	if q.Held {
		level = 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	uuids := make([]string, n)
	for i := range uuids {
		r := &row{detail: d, count: 1}
		r.UUID, r.State, r.RuntimeStatus = cmp.Or(q.UUID, s.newUUID("dz642")), cmp.Or(q.State, Queued), noStatus
		r.created = s.stamp() - q.Age.Microseconds()
		r.requested = r.created/1000 + int64(i)
		r.Priority = r.priorityAt(level)
		if parent := s.rows[q.Parent]; parent != nil {
			r.Priority = parent.Priority
			parent.children = append(parent.children, r)
		}
		if r.State != Queued {
			r.LockCount = 1
		}
		if r.State == Running || r.State == Complete {
			r.started = r.created
		}
		if r.State == Locked || r.State == Running {
			r.LockedBy = s.RootUUID()
		}
		s.insert(r, User, "")
		uuids[i] = r.UUID
	}
	return uuids
}

// SetPriority sets the priority of a container's request, from 0 to 1000. As in
// Arvados, modified_at stays as it is and only the request has an event.
func (s *Server) SetPriority(uuid string, level int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.rows[uuid]; r != nil {
		s.setPriority(r, r.priorityAt(level))
		s.announceRequest(r, "update", "Committed")
	}
}

// Hold sets the priority to 0, which is also how a user cancels.
func (s *Server) Hold(uuid string) { s.SetPriority(uuid, 0) }

// Cancel is an administrator setting the state to Cancelled, whoever holds it.
func (s *Server) Cancel(uuid string) error {
	return s.write(uuid, func(r *row) error { return s.update(r, s.other(), change{State: Cancelled}) })
}

// LockAsOther locks a container with another token.
func (s *Server) LockAsOther(uuid string) error {
	return s.write(uuid, func(r *row) error { return s.lock(r, s.other()) })
}

// LockAsRival locks a container as a second dispatcher does, with the root token.
func (s *Server) LockAsRival(uuid string) error {
	return s.write(uuid, func(r *row) error { return s.lock(r, caller{Other, s.RootUUID()}) })
}

// UnlockAsOther undoes [Server.LockAsOther].
func (s *Server) UnlockAsOther(uuid string) error {
	return s.write(uuid, func(r *row) error { return s.unlock(r, s.other()) })
}

// SetState is crunch-run moving a container, with the root token.
func (s *Server) SetState(uuid string, state State) error {
	return s.asCrunchRun(uuid, change{State: state})
}

// SetRuntimeStatus is crunch-run or the workload replacing runtime_status with
// a JSON object.
func (s *Server) SetRuntimeStatus(uuid, status string) error {
	return s.asCrunchRun(uuid, change{RuntimeStatus: json.RawMessage(status)})
}

// Delete makes a container vanish without an event, as restoring a backup does.
func (s *Server) Delete(uuid string) error {
	return s.write(uuid, func(r *row) error {
		s.unindex(r)
		delete(s.rows, uuid)
		s.order = slices.DeleteFunc(s.order, func(o *row) bool { return o == r })
		s.record(Event{Who: User, Kind: KindDelete, From: r.State, Container: r.Container})
		return nil
	})
}

// SetCommitLag has each later write take up to lag between stamping modified_at
// and showing, so that rows appear out of order.
func (s *Server) SetCommitLag(lag time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commitLag = lag
}

func (s *Server) other() caller { return caller{Other, s.OtherUUID()} }

func (s *Server) asCrunchRun(uuid string, c change) error {
	return s.write(uuid, func(r *row) error { return s.update(r, caller{CrunchRun, s.RootUUID()}, c) })
}

func (s *Server) write(uuid string, do func(*row) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rows[uuid]
	if r == nil {
		return errNoPath
	}
	return do(r)
}
