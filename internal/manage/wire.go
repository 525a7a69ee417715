package manage

import (
	"net/http"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
)

// Status is the dispatcher's status, and which service it is of.
type Status struct {
	About
	// Healthy is set if there are no problems.
	Healthy bool `json:"healthy"`
	// HasOutput is set if containers' output can be read.
	HasOutput bool `json:"has_output"`
	// Now is the service's clock, for turning its other times into ages.
	Now time.Time `json:"now"`
	// Caller is who asked, and so what the page may offer.
	Caller httpapi.Caller `json:"caller"`
	dispatch.Status
}

// Page is a stretch of the containers that match a filter.
type Page struct {
	Containers []dispatch.Summary `json:"containers"`
	// Next is the After of the next page, or empty if this is the last.
	Next string `json:"next,omitempty"`
}

type avoidedHosts struct {
	Hosts []dispatch.AvoidedHost `json:"hosts"`
}

type samples struct {
	Samples []sample `json:"samples"`
}

// Cause is why a request failed, from a fixed set.
type Cause string

// The causes of an [Error].
const (
	CauseBadRequest Cause = "bad_request"
	CauseNoToken    Cause = "no_token"
	CauseWrongToken Cause = "wrong_token"
	CauseDisabled   Cause = "disabled"  // The service has no management token.
	CauseForbidden  Cause = "forbidden" // The token's role is too small.
	CauseNotFound   Cause = "not_found"
	CauseNoOutput   Cause = "no_output"
	CauseNoRoute    Cause = "no_route"
	CauseBadMethod  Cause = "bad_method"
	CauseStandby    Cause = "standby"
	CauseTooLarge   Cause = "too_large"
	CauseBusy       Cause = "busy"
	CauseFailed     Cause = "failed"
)

var httpStatus = map[Cause]int{
	CauseBadRequest: http.StatusBadRequest,
	CauseNoToken:    http.StatusUnauthorized,
	CauseWrongToken: http.StatusForbidden,
	CauseDisabled:   http.StatusForbidden,
	CauseForbidden:  http.StatusForbidden,
	CauseNotFound:   http.StatusNotFound,
	CauseNoOutput:   http.StatusNotFound,
	CauseNoRoute:    http.StatusNotFound,
	CauseBadMethod:  http.StatusMethodNotAllowed,
	CauseStandby:    http.StatusConflict,
	CauseTooLarge:   http.StatusRequestEntityTooLarge,
	CauseBusy:       http.StatusTooManyRequests,
	CauseFailed:     http.StatusInternalServerError,
}

// Error is the reply to a request that failed.
type Error struct {
	Cause   Cause  `json:"cause"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// Is lets a client test for [dispatch.ErrNotFound] and [dispatch.ErrStandby].
func (e *Error) Is(target error) bool {
	return e.Cause == CauseNotFound && target == dispatch.ErrNotFound ||
		e.Cause == CauseStandby && target == dispatch.ErrStandby
}
