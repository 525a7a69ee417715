package commands

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/schollz/progressbar/v3"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// meter shows a wait: a bar on a terminal, and anywhere each trouble once, as it begins.
type meter struct {
	w io.Writer
	// width is zero if there is to be no bar.
	width      int
	bar        *progressbar.ProgressBar
	warned     []string
	limitsTold []string
}

func newMeter(w io.Writer, bar bool) *meter {
	m := &meter{w: w}
	if bar && os.Getenv("TERM") != "dumb" {
		m.width = terminal.Width(w)
	}
	return m
}

func (m *meter) update(p task.Progress) {
	var troubles []string
	for _, problem := range p.Problems {
		troubles = append(troubles, "Held up: "+sentence(problem))
	}
	for _, why := range p.Waits {
		// A limit is full again and again, and is told of only the first time.
		if line := "Some work waits: " + sentence(why); why.NeedsPerson || !slices.Contains(m.limitsTold, line) {
			troubles = append(troubles, line)
			if !why.NeedsPerson {
				m.limitsTold = append(m.limitsTold, line)
			}
		}
	}
	if !p.Done() {
		m.warn(troubles...)
	}
	if m.width == 0 || p.Done() {
		return
	}
	// Errors in drawing are of no consequence to the wait.
	total := p.Counts.Sum()
	if m.bar == nil {
		m.bar = progressbar.NewOptions(total,
			progressbar.OptionSetWriter(m.w), progressbar.OptionUseANSICodes(true),
			progressbar.OptionSetWidth(m.width/5), progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd())
	}
	if total != m.bar.GetMax() {
		m.bar.ChangeMax(total)
	}
	// The percentage, the bar and the count come first on the line.
	room := m.width - m.width/5 - len(fmt.Sprintf("100%% || (%d/%[1]d)   ", total))
	m.bar.Describe(clip(tally(p.Counts, task.Failed, task.Running, task.Submitted, task.Queued, task.Waiting), max(room, 1)))
	_ = m.bar.Set(total - p.Counts.Sum(task.Unfinished()...))
}

// warn prints those of the present troubles that are new.
func (m *meter) warn(troubles ...string) {
	for _, trouble := range troubles {
		if !slices.Contains(m.warned, trouble) {
			m.close()
			fmt.Fprintln(m.w, trouble)
		}
	}
	m.warned = troubles
}

// close takes the bar off the screen.
func (m *meter) close() {
	if m.bar != nil {
		_ = m.bar.Clear()
		m.bar = nil
	}
}
