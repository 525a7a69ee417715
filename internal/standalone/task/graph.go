package task

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"sort"
)

// Graph is which tasks of a batch come after which. It keeps a few bytes for
// each name, however long that is. Add every task in order, and then Check.
type Graph struct {
	tasks, links int
	// bearers holds the tasks' names, and waiters the entries of their After.
	bearers, waiters mentions
}

// mention is a name in one of the batch's tasks.
type mention struct {
	name nameHash
	task int32
}

type nameHash [16]byte

func hashName(name string) nameHash {
	sum := sha256.Sum256([]byte(name))
	return nameHash(sum[:len(nameHash{})])
}

// mentions is a list that Check sorts by name, and then by task.
type mentions []mention

func (m mentions) sort() {
	slices.SortFunc(m, func(a, b mention) int {
		if a.name == b.name {
			return int(a.task - b.task)
		}
		return bytes.Compare(a.name[:], b.name[:])
	})
}

// of returns the mentions of one name.
func (m mentions) of(name nameHash) mentions {
	at := sort.Search(len(m), func(i int) bool { return bytes.Compare(m[i].name[:], name[:]) >= 0 })
	rest := m[at:]
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].name != name })]
}

// Add takes the batch's next task.
func (g *Graph) Add(r Request) error {
	if len(g.waiters)+len(r.After) > MaxLinks {
		return TooManyLinks(g.tasks)
	}
	if r.Name != "" {
		g.bearers = append(g.bearers, mention{hashName(r.Name), int32(g.tasks)})
	}
	for _, name := range r.After {
		g.waiters = append(g.waiters, mention{hashName(name), int32(g.tasks)})
	}
	g.tasks++
	return nil
}

// UnknownPrerequisite refuses an entry of After that stands for no task.
func UnknownPrerequisite(name string) *Error {
	return Errorf(Invalid, "after", "%q is neither the name of a task in this batch nor the id of a stored one; for a task of an earlier submit, give its id, or submit both with the same --run", name)
}

// TooManyLinks refuses the task at which a batch passes MaxLinks.
func TooManyLinks(task int) error {
	return Errorf(Invalid, "after", "a batch has at most %d dependencies; put one task between two large steps", MaxLinks).At(task)
}

// Check refuses dependencies that are too many, or that go in a circle.
func (g *Graph) Check() error {
	if len(g.waiters) == 0 {
		g.bearers = nil // Nobody will ask for them.
		return nil
	}
	g.bearers.sort()
	// unmet counts, for each task, the names in the batch that it waits for.
	unmet := make([]int32, g.tasks)
	for _, w := range g.waiters {
		bearers := g.bearers.of(w.name)
		if g.links += max(len(bearers), 1); g.links > MaxLinks {
			return TooManyLinks(int(w.task))
		}
		if len(bearers) > 0 {
			unmet[w.task]++
		}
	}
	g.waiters.sort()
	g.runThrough(unmet)
	g.waiters = nil
	if i := slices.IndexFunc(unmet, func(n int32) bool { return n > 0 }); i >= 0 {
		return Errorf(Invalid, "after", "it could never run, since these dependencies lead in a circle").At(i)
	}
	return nil
}

// runThrough pretends to run every task that can run, and counts unmet down.
func (g *Graph) runThrough(unmet []int32) {
	// A name is known here by where its bearers begin. nameOf has that for each
	// task, or -1, and toRun counts each name's bearers that have yet to run.
	nameOf, toRun := slices.Repeat([]int32{-1}, g.tasks), make([]int32, len(g.bearers))
	name := 0
	for i, b := range g.bearers {
		if b.name != g.bearers[name].name {
			name = i
		}
		nameOf[b.task] = int32(name)
		toRun[name]++
	}
	ready := make([]int32, 0, g.tasks)
	for task, n := range unmet {
		if n == 0 {
			ready = append(ready, int32(task))
		}
	}
	for i := 0; i < len(ready); i++ {
		name := nameOf[ready[i]]
		if name < 0 {
			continue
		}
		if toRun[name]--; toRun[name] > 0 {
			continue
		}
		waiters := g.waiters.of(g.bearers[name].name)
		for _, w := range waiters {
			if unmet[w.task]--; unmet[w.task] == 0 {
				ready = append(ready, w.task)
			}
		}
	}
}

// Named returns the indexes of the tasks that bear a name from some task's
// After, in order. It is for a Graph that has passed Check.
func (g *Graph) Named(name string) []int {
	bearers := g.bearers.of(hashName(name))
	indexes := make([]int, len(bearers))
	for i, b := range bearers {
		indexes[i] = int(b.task)
	}
	return indexes
}

// Links counts the dependencies of a Graph that has passed Check, with names resolved.
func (g *Graph) Links() int { return g.links }
