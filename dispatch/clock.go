package dispatch

import "time"

// A moment is a time on the loop's monotonic clock, in a third of the memory of
// a time.Time. Zero is before everything, and also stands for "never happened".
type moment int64

func (m moment) plus(d time.Duration) moment { return m + moment(d) }

func (m moment) since(earlier moment) time.Duration { return time.Duration(m - earlier) }

// rules are the settings that policy depends on.
type rules struct {
	Limits
	poll, settle     time.Duration
	unknownHostGrace time.Duration
	minRetryPeriod   time.Duration
}

func rulesOf(o Options) rules {
	return rules{Limits: o.Limits, poll: o.PollInterval, settle: o.SettleTime, unknownHostGrace: o.UnknownHostGrace, minRetryPeriod: o.MinRetryPeriod}
}

func (r *rules) polls(n int) time.Duration { return time.Duration(n) * r.poll }

// The longest pauses between two tries, in poll intervals. A costly try is one
// that uses up an attempt, or a whole container, if it fails.
const (
	longestBackoff       = 6
	longestCostlyBackoff = 90
)

// backoff is the pause after n failures in a row. It starts at one poll interval
// and doubles, up to longest poll intervals.
func (r *rules) backoff(n, longest int) time.Duration {
	doublings := min(max(n-1, 0), 16)
	return r.polls(min(1<<doublings, longest))
}
