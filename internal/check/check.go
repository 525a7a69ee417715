// Package check is the frame of the check command: findings, the deadline on
// each probe, the report, and the trial job. What to try is in the packages
// probes and kubeprobes.
package check

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// Level is how a finding bears on the service.
type Level string

// Only a Failure fails the check.
const (
	OK      Level = "ok"
	Info    Level = "info"    // Worth knowing, with nothing to mend.
	Warning Level = "warning" // The service runs, and may not do what is meant.
	Failure Level = "failure" // The service would not start, or not get work done.
)

// Finding is what came of trying one thing.
type Finding struct {
	// Section and Topic are filled in by the [Run].
	Section string `json:"section"`
	Topic   string `json:"topic"`
	Level   Level  `json:"level"`
	Text    string `json:"text"`
	// Command is a command line that the text speaks of.
	Command []string `json:"command,omitempty"`
	// Fix is set on every Warning and Failure.
	Fix string `json:"fix,omitempty"`
}

// Pass returns a finding that all is well.
func Pass(format string, args ...any) Finding {
	return Finding{Level: OK, Text: fmt.Sprintf(format, args...)}
}

// Note returns a finding that is neither good nor bad.
func Note(format string, args ...any) Finding {
	return Finding{Level: Info, Text: fmt.Sprintf(format, args...)}
}

// Warn returns a warning.
func Warn(text, fix string) Finding { return Finding{Level: Warning, Text: text, Fix: fix} }

// Fail returns a failure.
func Fail(text, fix string) Finding { return Finding{Level: Failure, Text: text, Fix: fix} }

// WarnOf returns a warning for err. It has the fix that err carries, or else the given one.
func WarnOf(err error, otherwise string) Finding { return Warn(textAndFix(err, otherwise)) }

// FailOf returns a failure for err, with a fix as in [WarnOf].
func FailOf(err error, otherwise string) Finding { return Fail(textAndFix(err, otherwise)) }

func textAndFix(err error, otherwise string) (text, fix string) {
	text, fix = advice.Parts(err)
	if fix == "" {
		return text, otherwise
	}
	if fix = strings.ToUpper(fix[:1]) + fix[1:]; !strings.HasSuffix(fix, "?") {
		fix += "."
	}
	return text, fix
}

// Run is one run of the command. It is not for concurrent use.
type Run struct {
	// Offline is set if nothing but the settings may be looked at.
	Offline bool
	// Timeout bounds each probe.
	Timeout time.Duration
	// Show, if set, is given each finding as it is made.
	Show func(Finding)
	// Findings holds all so far.
	Findings []Finding

	section string
	secrets []string
}

// Hide keeps a secret out of later findings, whoever echoes it.
func (r *Run) Hide(secret string) {
	const shortest = 8 // To hide a shorter one would garble the text, and so give it away.
	if len(secret) >= shortest {
		r.secrets = append(r.secrets, secret, "[secret]")
	}
}

// Section names the part of the set-up that the next findings are about.
func (r *Run) Section(name string) { r.section = name }

// Add records a finding, and reports whether it is no failure.
func (r *Run) Add(topic string, f Finding) bool {
	hide := strings.NewReplacer(r.secrets...).Replace
	shown := Finding{Section: r.section, Topic: topic, Level: f.Level, Text: hide(f.Text), Fix: hide(f.Fix)}
	for _, word := range f.Command {
		shown.Command = append(shown.Command, hide(word))
	}
	r.Findings = append(r.Findings, shown)
	if r.Show != nil {
		r.Show(shown)
	}
	return f.Level != Failure
}

// Count returns how many findings have a level.
func (r *Run) Count(level Level) (n int) {
	for _, f := range r.Findings {
		if f.Level == level {
			n++
		}
	}
	return n
}

// grace is how long a probe has, past its deadline, to say what held it up.
const grace = 5 * time.Second

// Deadline returns the context for one call that obeys its context.
func (r *Run) Deadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, r.Timeout, fmt.Errorf("no answer in %s", units.FormatDuration(r.Timeout)))
}

// Probe adds what try finds, and reports whether that is no failure. It leaves
// behind a probe that overstays its deadline, as one on a dead mount does. Once
// ctx has ended it adds nothing, and returns false.
func (r *Run) Probe(ctx context.Context, topic string, try func(context.Context) Finding) bool {
	if ctx.Err() != nil {
		return false
	}
	bounded, cancel := r.Deadline(ctx)
	defer cancel()
	found := make(chan Finding, 1)
	go func() { found <- try(bounded) }()
	select {
	case f := <-found:
		return ctx.Err() == nil && r.Add(topic, f)
	case <-time.After(r.Timeout + grace):
		return r.Add(topic, Fail(context.Cause(bounded).Error(),
			"Look for a file server that does not answer. If this site is merely slow, raise --timeout."))
	}
}
