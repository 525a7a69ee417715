package outline

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// maxComparisons bounds the matching of names with wildcards to some seconds.
const maxComparisons = 500_000_000

// resolver turns the names, wildcards, tags and ids that tasks wait for into edges.
type resolver struct {
	nodes   []Node
	inRun   bool
	outside Outside
	// bySeq finds the node that stands for a stored task of the run, and byName
	// holds all nodes in order of name.
	bySeq  map[int64]int
	byName []int
	// found and tagged remember what wildcards, ids and tags stand for.
	found, tagged map[string][]Edge
	// bearers holds the nodes that have each tag, once any task asks for one.
	bearers map[string][]Edge

	edges, comparisons int
}

// resolve gives the submitted tasks' nodes, which come first, their edges.
func (r *resolver) resolve(tasks []submitted) error {
	r.found, r.tagged = map[string][]Edge{}, map[string][]Edge{}
	for i, t := range tasks {
		var edges []Edge
		for _, list := range []struct {
			field   string
			entries []string
			find    func(self int, entry string) ([]Edge, error)
		}{{"after", t.after, r.named}, {"after_tag", t.afterTag, r.withTag}, {"after_any", t.afterAny, r.named}} {
			for _, entry := range list.entries {
				found, err := list.find(i, entry)
				if r.edges += len(found); err == nil && r.edges > task.MaxLinks {
					return task.TooManyLinks(i)
				} else if refusal, ok := errors.AsType[*task.Error](err); ok {
					return task.Errorf(task.Invalid, list.field, "%s", refusal.Message).At(i)
				} else if err != nil {
					return err
				}
				for _, e := range found {
					e.AnyEnd = list.field == "after_any"
					edges = append(edges, e)
				}
			}
		}
		// Of two edges to one task the first stays, which is the stricter.
		slices.SortStableFunc(edges, compareEdges)
		r.nodes[i].Edges = slices.CompactFunc(edges, func(a, b Edge) bool { return compareEdges(a, b) == 0 })
	}
	return nil
}

func compareEdges(a, b Edge) int {
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Outside, b.Outside))
}

// named resolves an entry of After. A task's very name wins over a wildcard or an id.
func (r *resolver) named(self int, entry string) (edges []Edge, err error) {
	for _, node := range r.namesFrom(entry) {
		if r.nodes[node].Name != entry {
			break
		}
		edges = append(edges, Edge{Node: node})
	}
	if len(edges) > 0 {
		return edges, nil
	}
	find := r.withID
	if isWildcard(entry) {
		find = r.matching
	}
	edges, known := r.found[entry]
	if !known {
		if edges, err = find(entry); err != nil {
			return nil, err
		}
		r.found[entry] = edges
	}
	if !isWildcard(entry) {
		return edges, nil
	}
	if edges = without(edges, self); len(edges) > 0 {
		return edges, nil
	} else if r.inRun {
		return nil, task.Errorf(task.Invalid, "", "%q matches the name of no other task of this run", entry)
	}
	return nil, task.Errorf(task.Invalid, "", "%q matches the name of no other task in this batch; to reach those of other submits, use a run or a tag", entry)
}

// namesFrom returns the nodes in order of name, from the first that is not before name.
func (r *resolver) namesFrom(name string) []int {
	if r.byName == nil {
		r.byName = make([]int, len(r.nodes))
		for i := range r.byName {
			r.byName[i] = i
		}
		slices.SortFunc(r.byName, func(a, b int) int { return strings.Compare(r.nodes[a].Name, r.nodes[b].Name) })
	}
	return r.byName[sort.Search(len(r.byName), func(i int) bool { return r.nodes[r.byName[i]].Name >= name }):]
}

func (r *resolver) matching(wildcard string) (edges []Edge, err error) {
	parts := strings.Split(wildcard, "*")
	for _, node := range r.namesFrom(parts[0]) {
		name := r.nodes[node].Name
		if !strings.HasPrefix(name, parts[0]) {
			break
		}
		if r.comparisons++; r.comparisons > maxComparisons {
			return nil, task.Errorf(task.Invalid, "", "there are too many wildcards for so many tasks; begin each with more of the name, or use tags")
		}
		if matches(parts, name) {
			edges = append(edges, Edge{Node: node})
		}
	}
	return edges, nil
}

// matches reports whether a name is made of a wildcard's parts, with any text between them.
func matches(parts []string, name string) bool {
	last := len(parts) - 1
	rest, ok := strings.CutPrefix(name, parts[0])
	if ok {
		rest, ok = strings.CutSuffix(rest, parts[last])
	}
	for i := 1; i < last && ok; i++ {
		_, rest, ok = strings.Cut(rest, parts[i])
	}
	return ok
}

func (r *resolver) withID(prefix string) ([]Edge, error) {
	seq, err := r.outside.ByID(prefix)
	if refusal, ok := errors.AsType[*task.Error](err); ok && refusal.Code == task.NotFound {
		if r.inRun {
			return nil, task.Errorf(task.Invalid, "", "%q is neither the name of a task that stays in this run nor the id of a stored one", prefix)
		}
		return nil, task.UnknownPrerequisite(prefix)
	}
	return []Edge{edgeTo(seq, r.bySeq)}, err
}

// edgeTo returns the edge to a stored task.
func edgeTo(seq int64, bySeq map[int64]int) Edge {
	if node, ok := bySeq[seq]; ok {
		return Edge{Node: node}
	}
	return Edge{Outside: seq}
}

// withTag resolves an entry of AfterTag. Tags such as "align" recur from run to
// run, so a run looks outside only for one that none of its other tasks has.
func (r *resolver) withTag(self int, tag string) ([]Edge, error) {
	if r.bearers == nil {
		r.bearers = map[string][]Edge{}
		for i, n := range r.nodes {
			for _, tag := range n.Tags {
				r.bearers[tag] = append(r.bearers[tag], Edge{Node: i})
			}
		}
	}
	edges := without(r.bearers[tag], self)
	if r.inRun && len(edges) > 0 {
		return edges, nil
	}
	if _, known := r.tagged[tag]; !known {
		stored, err := r.outside.ByTag(tag)
		if err != nil {
			return nil, err
		}
		r.tagged[tag] = nil
		for _, s := range stored {
			if !r.replaces(s) {
				r.tagged[tag] = append(r.tagged[tag], Edge{Outside: s.Seq})
			}
		}
	}
	if edges = append(edges, r.tagged[tag]...); len(edges) == 0 {
		return nil, task.Errorf(task.Invalid, "", "no other task has the tag %q", tag)
	}
	return edges, nil
}

// replaces reports whether a stored task did not succeed, and is submitted anew here.
func (r *resolver) replaces(s Stored) bool {
	if s.Name == "" || !s.State.Unsuccessful() {
		return false
	}
	from := r.namesFrom(s.Name)
	return len(from) > 0 && r.nodes[from[0]].Name == s.Name
}

// without returns a copy of edges that does not lead to the given node.
func without(edges []Edge, node int) []Edge {
	return slices.DeleteFunc(slices.Clone(edges), func(e Edge) bool { return e == Edge{Node: node} })
}
