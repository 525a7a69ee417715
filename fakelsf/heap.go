package fakelsf

import (
	"container/heap"
	"slices"
)

// heapPlace is embedded by the items of an indexedHeap.
type heapPlace struct{ index int }

func (p *heapPlace) Place() *int { return &p.index }

// indexedHeap is a heap.Interface from which any item can be removed.
type indexedHeap[T interface {
	comparable
	Before(T) bool
	Place() *int
}] []T

func (h indexedHeap[T]) Len() int           { return len(h) }
func (h indexedHeap[T]) Less(i, j int) bool { return h[i].Before(h[j]) }

func (h indexedHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	*h[i].Place(), *h[j].Place() = i, j
}

func (h *indexedHeap[T]) Push(item any) {
	*item.(T).Place() = len(*h)
	*h = append(*h, item.(T))
}

func (h *indexedHeap[T]) Pop() any {
	last := len(*h) - 1
	item := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return item
}

// remove takes item out, if it is in.
func (h *indexedHeap[T]) remove(item T) {
	if i := *item.Place(); i < len(*h) && (*h)[i] == item {
		heap.Remove(h, i)
	}
}
