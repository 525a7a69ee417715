package outline

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// inOrder returns the indexes of the nodes, each after those of its prerequisites,
// or refuses dependencies that lead in a circle.
func inOrder(nodes []Node) ([]int, error) {
	const unseen, onPath, placed = 0, 1, 2
	marks := make([]uint8, len(nodes))
	order := make([]int, 0, len(nodes))
	// followed counts the edges of each node that the search has been along.
	followed := make([]int32, len(nodes))
	var path []int
	for start := range nodes {
		if marks[start] == unseen {
			path, marks[start] = append(path, start), onPath
		}
		for len(path) > 0 {
			node := path[len(path)-1]
			if int(followed[node]) == len(nodes[node].Edges) {
				path, order, marks[node] = path[:len(path)-1], append(order, node), placed
				continue
			}
			e := nodes[node].Edges[followed[node]]
			followed[node]++
			switch {
			case e.Outside != 0:
			case marks[e.Node] == onPath:
				return nil, circleError(nodes, path[slices.Index(path, e.Node):])
			case marks[e.Node] == unseen:
				path, marks[e.Node] = append(path, e.Node), onPath
			}
		}
	}
	return order, nil
}

// circleError blames the circle's first node, which is a submitted task's: the
// stored tasks alone have no circle.
func circleError(nodes []Node, circle []int) error {
	const mostShown = 8
	first := slices.Index(circle, slices.Min(circle))
	var names []string
	for i := range len(circle) + 1 {
		node := nodes[circle[(first+i)%len(circle)]]
		name := cmp.Or(node.Label(), "one without a name")
		if node.LeftOut {
			name += " (of an earlier submit)"
		}
		if i < mostShown || i == len(circle) {
			names = append(names, name)
		} else if i == mostShown {
			names = append(names, "others")
		}
	}
	return task.Errorf(task.Invalid, "after", "it could never run, since these dependencies lead in a circle: %s", strings.Join(names, " after ")).At(circle[first])
}
