package standalone

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// neighboursShown is how many of the tasks before and after one its Story has.
const neighboursShown = 20

// Story is all that the web page tells of one task.
type Story struct {
	Row
	Run   string `json:"run,omitempty"`
	Batch int64  `json:"batch"`
	// WholeCommand and Options are as a shell would take them.
	WholeCommand string `json:"whole_command"`
	Options      string `json:"options,omitempty"`
	Dir          string `json:"dir,omitempty"`
	Image        string `json:"image,omitempty"`
	OutputFile   string `json:"output_file,omitempty"`
	ErrorFile    string `json:"error_file,omitempty"`
	// Size and TimeLimit are what it now asks for.
	Size      dispatch.Size    `json:"size"`
	TimeLimit task.Seconds     `json:"time_limit,omitempty"`
	Priority  int              `json:"priority,omitempty"`
	Retries   int              `json:"retries,omitempty"`
	Attempts  []task.Attempt   `json:"attempts"`
	Timeline  []dispatch.Event `json:"timeline"`
	// After holds the tasks that it comes after, and HoldsUp those that it keeps from running.
	After   Neighbours `json:"after"`
	HoldsUp Neighbours `json:"holds_up"`
}

// Neighbours is the first of some tasks, and how many there are in all.
type Neighbours struct {
	Tasks []Row `json:"tasks"`
	Count int   `json:"count"`
}

// Story tells of the task with that id or unique prefix.
func (v *View) Story(ctx context.Context, id string) (Story, error) {
	r, err := read(ctx, v.Store, func(t *tx) (*record, error) { return t.lookup(id) })
	if err != nil {
		return Story{}, err
	}
	one, asked := v.describe(ctx, r, v.lineReason()), shownTo(ctx, r.asked())
	rows := []Row{one.row()}
	detail, explainErr := v.Explain(ctx, r.id)
	after, afterErr := v.prerequisitesOf(ctx, r)
	holdsUp, holdsUpErr := v.dependentsOf(ctx, r)
	if err := cmp.Or(explainErr, afterErr, holdsUpErr, v.labelMentions(ctx, rows)); err != nil {
		return Story{}, err
	}
	return Story{
		Row: rows[0], Run: r.run, Batch: r.batch,
		WholeCommand: terminal.ShellLine(asked.Command), Options: terminal.ShellLine(bsubargs.Words(asked.Bsub()...)),
		Dir: string(asked.Dir), Image: asked.Image, OutputFile: string(asked.OutputFile), ErrorFile: string(asked.ErrorFile),
		Size: r.asked().Size(), TimeLimit: asked.TimeLimit, Priority: asked.Priority, Retries: asked.Retries,
		Attempts: one.Attempts, Timeline: detail.Timeline, After: after, HoldsUp: holdsUp,
	}, nil
}

func (v *View) prerequisitesOf(ctx context.Context, r *record) (Neighbours, error) {
	ids := slices.Concat(r.request.After, r.request.AfterAny)
	seqs := make([]int64, min(len(ids), neighboursShown))
	for i := range seqs {
		seqs[i], _ = v.ids.seq(ids[i])
	}
	return v.neighbours(ctx, seqs, len(ids))
}

func (v *View) dependentsOf(ctx context.Context, r *record) (Neighbours, error) {
	count := 0
	seqs, err := read(ctx, v.Store, func(t *tx) (_ []int64, err error) {
		const links = ` FROM links WHERE prerequisite = ? AND NOT met`
		if count, err = queryOne[int](t.database, `SELECT count(*)`+links, r.seq); err != nil {
			return nil, err
		}
		return queryColumn[int64](t.database, `SELECT dependent`+links+` ORDER BY dependent LIMIT ?`, r.seq, neighboursShown)
	})
	if err != nil {
		return Neighbours{}, err
	}
	return v.neighbours(ctx, seqs, count)
}

func (v *View) neighbours(ctx context.Context, first []int64, count int) (Neighbours, error) {
	records, err := v.recordsAt(ctx, first)
	n := Neighbours{Tasks: []Row{}, Count: count}
	for _, r := range records {
		one := found{Task: r.task(), record: r}
		one.Request = shownTo(ctx, one.Request)
		n.Tasks = append(n.Tasks, one.row())
	}
	return n, err
}

// recordsAt returns, in one turn, the records of those sequence numbers that have one.
func (s *Store) recordsAt(ctx context.Context, seqs []int64) ([]*record, error) {
	return read(ctx, s, func(t *tx) (records []*record, err error) {
		err = t.each(seqs, func(r *record) error {
			records = append(records, r)
			return nil
		})
		return records, err
	})
}

// Tail is the end of a stream of output.
type Tail struct {
	Text string `json:"text"`
	// Omitted counts the bytes before it.
	Omitted int64 `json:"omitted"`
}

// tailTimeout gives up on a shared directory that does not answer.
const tailTimeout = 20 * time.Second

// Tail returns at most the last so many bytes of the output. A file that is
// not there reads as empty.
func (src *Source) Tail(ctx context.Context, most int64) (Tail, error) {
	ctx, cancel := context.WithTimeout(ctx, tailTimeout)
	defer cancel()
	f, err := src.open(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return Tail{}, nil
	} else if err != nil {
		return Tail{}, err
	}
	defer func() { _ = f.Close() }()
	omitted := max(0, f.Size()-most)
	text, err := io.ReadAll(io.NewSectionReader(f, omitted, most))
	return Tail{string(text), omitted}, err
}
