package httpapi

import (
	"context"
	"fmt"
	"slices"
)

// Role is what a caller may do. Each role includes those before it.
type Role string

// The roles.
const (
	// View may read: the status, tasks, their commands and their output.
	View Role = "view"
	// Manage may also steer what is there: pause, resume, cancel and retry.
	Manage Role = "manage"
	// Run may also bring new commands, and so acts as the service's user.
	Run Role = "run"
	// Owner is whoever can enter the state directory. No named token gives it.
	Owner Role = "owner"
)

// Roles returns every role, the least first.
func Roles() []Role { return []Role{View, Manage, Run, Owner} }

// Includes reports whether r may do all that other may. A role that is not
// known includes none, and is included in none.
func (r Role) Includes(other Role) bool {
	needed := slices.Index(Roles(), other)
	return needed >= 0 && slices.Index(Roles(), r) >= needed
}

// Caller is who made a request.
type Caller struct {
	// Name is that of the token. It is empty for the owner.
	Name string `json:"name"`
	Role Role   `json:"role"`
}

// ManagementName is that of the management token, which no named token can take.
const ManagementName = "management"

// IsManagement reports whether c showed the management token. That has fewer
// powers over tasks than its role: those that it had before there were roles.
func (c Caller) IsManagement() bool { return c.Name == ManagementName }

type callerKey struct{}

// WithCaller returns a context for the work that caller asks for.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns who asked for the work of ctx. A request that has met no
// [Guard] came by the private socket or through [Trust], and is the owner's.
func CallerOf(ctx context.Context) Caller {
	if caller, ok := ctx.Value(callerKey{}).(Caller); ok {
		return caller
	}
	return Caller{Role: Owner}
}

// RoleError is how a [Router] refuses a caller whose role is too small.
type RoleError struct {
	Caller Caller
	Needs  Role
}

func (e *RoleError) Error() string {
	if e.Needs == Owner {
		return "no token allows this: it is only for the service's user, through the state directory"
	}
	return fmt.Sprintf("this needs the role %s, and the token %q has the role %s", e.Needs, e.Caller.Name, e.Caller.Role)
}
