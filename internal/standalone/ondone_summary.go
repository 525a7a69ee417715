package standalone

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// failuresNamed is how many failed tasks a summary names.
const failuresNamed = 20

// summarize tells how a run or a batch has ended.
func (s *Store) summarize(ctx context.Context, sel task.Selection) (task.Summary, error) {
	counts, err := s.Count(ctx, sel)
	if err != nil {
		return task.Summary{}, err
	}
	delete(counts, task.Retired)
	summary := task.Summary{Run: sel.Run, Batch: sel.Batch, Result: task.Succeeded, Counts: counts}
	if counts[task.Succeeded] < counts.Sum() || counts.Sum() == 0 { // Tasks that are gone may have failed.
		summary.Result = task.Failed
	}
	sel.States = []task.State{task.Failed}
	failed, err := s.List(ctx, task.Filter{Selection: sel, Limit: failuresNamed})
	summary.Text = summaryText(summary, failed.Tasks)
	return summary, err
}

// summaryText has a headline, and a line for each of the given failures. No line
// begins with a user's text, which mail could take for a command.
func summaryText(s task.Summary, failures []task.Task) string {
	var text strings.Builder
	if s.Run != "" {
		fmt.Fprintf(&text, "Run %s ", terminal.Harmless(s.Run))
	} else {
		fmt.Fprintf(&text, "Batch %d ", s.Batch)
	}
	var parts []string
	for _, state := range task.States() {
		if n := s.Counts[state]; n > 0 {
			parts = append(parts, humanize.Comma(int64(n))+" "+string(state))
		}
	}
	switch total := s.Counts.Sum(); {
	case total == 0:
		text.WriteString("has ended, and its tasks are no longer stored.\n")
	case s.Result == task.Succeeded:
		fmt.Fprintf(&text, "succeeded: %s.\n", english.Plural(total, "task", ""))
	default:
		fmt.Fprintf(&text, "did not succeed: %s.\n", strings.Join(parts, ", "))
	}
	if len(failures) > 0 {
		text.WriteString("\nFailed:\n")
	}
	for _, t := range failures {
		fmt.Fprintf(&text, "  %s  %.100s: %.500s\n", t.ID, t.Label(), terminal.Harmless(t.Sentence))
	}
	if more := s.Counts[task.Failed] - len(failures); more > 0 {
		fmt.Fprintf(&text, "  and %s more\n", humanize.Comma(int64(more)))
	}
	return text.String()
}
