package standalone

import (
	"context"
	"maps"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Tasks start over, keeping their ids, when what they come after runs again. The
// links between them went as they succeeded, and there can be too many to put back
// in one transaction. So a call first holds each task behind a link to no task,
// then adds the links, and at last releases the tasks.

// gate is the prerequisite of a task that is held so. No task has that number.
const gate = 0

// hold starts a task over.
type hold struct {
	Seq int64 `json:"seq"`
	// Chosen is set if a retry has selected this very task.
	Chosen bool `json:"chosen,omitempty"`
	// Swaps holds its prerequisites that new tasks replace.
	Swaps []swap `json:"swaps,omitempty"`
}

type swap struct {
	Old int64   `json:"old"`
	New taskRef `json:"new"`
}

func (c *cutter) addHolds(holds []hold) error {
	for _, h := range holds {
		c.Holds = append(c.Holds, h)
		if err := c.added(1 + len(h.Swaps)); err != nil {
			return err
		}
	}
	return nil
}

func (c *cutter) addReleases(holds []hold) error {
	for _, h := range holds {
		c.Releases = append(c.Releases, h.Seq)
		if err := c.added(1); err != nil {
			return err
		}
	}
	return nil
}

// hold makes a task wait behind the gate, once any job of its is gone.
func (t *tx) hold(r *record) error {
	if r.state == task.Retired || r.Then == thenRetire {
		return nil
	}
	if err := t.link(gate, r.seq, linkKind{toCome: true}); err != nil {
		return err
	}
	r.stopThen(thenStartOver)
	return t.save(r)
}

// startOver holds a task that a run's submit leaves out, and has it come after the
// new tasks in place of the old.
func (c *submitCall) startOver(t *tx, h hold) error {
	return t.each([]int64{h.Seq}, func(r *record) error {
		if err := t.swapPrerequisites(r, h.Swaps, c.First); err != nil {
			return err
		}
		return t.hold(r)
	})
}

func (t *tx) swapPrerequisites(r *record, swaps []swap, first int64) error {
	successors := make(map[string]string, len(swaps))
	for _, s := range swaps {
		successors[t.ids.id(s.Old)] = t.ids.id(s.New.seq(first))
		if err := t.exec(`DELETE FROM links WHERE prerequisite = ? AND dependent = ?`, s.Old, r.seq); err != nil {
			return err
		}
	}
	for _, ids := range [][]string{r.request.After, r.request.AfterAny} {
		for i, id := range ids {
			if successor, ok := successors[id]; ok {
				ids[i] = successor
			}
		}
	}
	return t.saveRequest(r, r.request)
}

func (t *tx) release(seqs []int64) error {
	for _, seq := range seqs {
		if _, err := t.tell(storedLink{dependent: seq}, gate, task.Succeeded); err != nil {
			return err
		}
	}
	return nil
}

// redo is Retry for tasks that may have succeeded, with all that comes after them.
func (s *Store) redo(ctx context.Context, retry task.Retry) (change task.Change, err error) {
	st := steering{
		Selection: retry.Selection, states: among(retry.States, append(task.Unsuccessful(), task.Succeeded)),
		call: call{Retry: &retryCall{Settings: retry.Settings, Replaced: retry.Replaced}}, vet: s.vetting(retry.Settings), alone: true,
	}
	st.cut = func(out *cutter) error {
		dependents, err := s.loadDependents(ctx)
		if err != nil {
			return err
		}
		holds, replaced, err := s.reach(ctx, st.chosen, dependents, retry.Replaced)
		if err != nil {
			return err
		}
		for _, h := range holds {
			if h.Chosen {
				change.Changed++
			} else {
				change.Dependents++
			}
		}
		change.Replaced = replaced
		return cutRedo(out, holds, dependents)
	}
	err = s.steer(ctx, &st, nil)
	change.Matched = st.matched
	return change, err
}

// loadDependents returns every dependency, met or not, by its prerequisite.
func (s *Store) loadDependents(ctx context.Context) (map[int64][]storedLink, error) {
	dependents := map[int64][]storedLink{}
	q, err := s.compile(ctx, task.Selection{})
	q.and(`instr(x.request, '"after')`)
	if err == nil {
		err = s.eachOutline(ctx, q, func(o storedOutline) {
			for i, seq := range slices.Concat(o.After, o.AfterAny) {
				if o.then != thenRetire {
					dependents[seq] = append(dependents[seq], storedLink{dependent: o.Seq, anyEnd: i >= len(o.After)})
				}
			}
		})
	}
	return dependents, err
}

// reach returns the chosen tasks and all that comes after them, in order. It stops at
// those that newer ones have replaced, and counts them, unless they are wanted too.
func (s *Store) reach(ctx context.Context, chosen []int64, dependents map[int64][]storedLink, replacedToo bool) (holds []hold, replaced int, err error) {
	seen, reached := map[int64]bool{}, map[int64]bool{}
	for _, seq := range chosen {
		seen[seq] = true
	}
	for next := slices.Clone(chosen); len(next) > 0 && err == nil; {
		some := next[:min(len(next), s.opts.StepSize)]
		next = next[len(some):]
		err = s.eachRecord(ctx, some, func(t *tx, r *record) error {
			namesake, err := t.namesakeIfEnded(r)
			if namesake != "" && !replacedToo {
				replaced++
				return err
			}
			reached[r.seq] = true
			for _, l := range dependents[r.seq] {
				if !seen[l.dependent] {
					seen[l.dependent], next = true, append(next, l.dependent)
				}
			}
			return err
		})
	}
	for _, seq := range slices.Sorted(maps.Keys(reached)) {
		_, isChosen := slices.BinarySearch(chosen, seq)
		holds = append(holds, hold{Seq: seq, Chosen: isChosen})
	}
	return holds, replaced, err
}

func cutRedo(out *cutter, holds []hold, dependents map[int64][]storedLink) error {
	if err := out.addHolds(holds); err != nil {
		return err
	}
	for _, h := range holds {
		for _, l := range dependents[h.Seq] {
			if err := out.addLink(newLink{taskRef(h.Seq), taskRef(l.dependent)}, l.anyEnd); err != nil {
				return err
			}
		}
	}
	if err := out.addReleases(holds); err != nil {
		return err
	}
	return out.flush()
}

// applyRedo is for the pieces that redo cuts.
func (c *retryCall) applyRedo(t *tx, p piece) error {
	for _, h := range p.Holds {
		err := t.each([]int64{h.Seq}, func(r *record) (err error) {
			if c.Replaced {
				r.RetriedDespite, err = t.namesakeIfEnded(r)
			}
			if err == nil && h.Chosen {
				err = c.change(t, r)
			}
			if err != nil {
				return err
			}
			return t.hold(r)
		})
		if err != nil {
			return err
		}
	}
	if err := t.addLinks(p, 0); err != nil {
		return err
	}
	return t.release(p.Releases)
}
