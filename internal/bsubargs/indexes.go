package bsubargs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// MaxElements is the most that one array may have.
const MaxElements = 1_000_000

// Array is an index list and its limit, as in 1-100:2,200%10.
type Array struct {
	// Elements are in order of index, each once.
	Elements []Element
	// AtOnce is how many may run at a time, or 0 for any number.
	AtOnce int
}

// Element is an index, and the end and step of the range that it is in.
type Element struct{ Index, End, Step int32 }

var (
	indexRange = lazy.Regexp(`^\s*(\d+)\s*(?:-\s*(\d+)\s*(?::\s*(\d+)\s*)?)?$`)
	arrayName  = lazy.Regexp(`^([^\[]*)(\[.*)$`)
)

// CutArray splits a job's name, as in x[1-100]%10, before its index list if it has one.
func CutArray(name string) (base, list string) {
	if match := arrayName().FindStringSubmatch(name); match != nil {
		return match[1], match[2]
	}
	return name, ""
}

// ParseArray reads an index list, with or without its square brackets.
func ParseArray(text string) (a Array, err error) {
	list, limit, limited := strings.Cut(strings.TrimSpace(text), "%")
	if limited {
		n, err := strconv.ParseInt(strings.TrimSpace(limit), 10, 32)
		if a.AtOnce = int(n); err != nil || n < 1 {
			return Array{}, fmt.Errorf("%%%.20s must be how many may run at once, from 1", limit)
		}
	}
	if strings.HasPrefix(list, "[") && strings.HasSuffix(list, "]") {
		list = list[1 : len(list)-1]
	}
	for item := range strings.SplitSeq(list, ",") {
		first, end, step, err := parseRange(item)
		if err != nil {
			return Array{}, err
		}
		if int64(len(a.Elements))+(end-first)/step >= MaxElements {
			return Array{}, fmt.Errorf("an array may have %d elements; submit it in parts", MaxElements)
		}
		for index := first; index <= end; index += step {
			a.Elements = append(a.Elements, Element{int32(index), int32(end), int32(step)})
		}
	}
	slices.SortStableFunc(a.Elements, func(x, y Element) int { return cmp.Compare(x.Index, y.Index) })
	a.Elements = slices.CompactFunc(a.Elements, func(x, y Element) bool { return x.Index == y.Index })
	return a, nil
}

func parseRange(item string) (first, end, step int64, err error) {
	match := indexRange().FindStringSubmatch(item)
	if match == nil {
		return 0, 0, 0, fmt.Errorf("%.40q is not an index or a range; write them as in 1-100, 1-99:2 or 3,5,8", item)
	}
	// Too many digits give the largest number, which is refused below.
	first, _ = strconv.ParseInt(match[1], 10, 64)
	end, _ = strconv.ParseInt(cmp.Or(match[2], match[1]), 10, 64)
	step, _ = strconv.ParseInt(cmp.Or(match[3], "1"), 10, 64)
	switch {
	case max(first, end, step) > math.MaxInt32:
		err = fmt.Errorf("an index may be %d at most", math.MaxInt32)
	case first == 0:
		err = errors.New("indexes start at 1: to LSF, index 0 means a job that is no array")
	case end < first:
		err = fmt.Errorf("the range %s ends before it starts", strings.TrimSpace(item))
	case step == 0:
		err = fmt.Errorf("the step in %s must be 1 or more", strings.TrimSpace(item))
	}
	return first, end, step, err
}

// Has reports whether the array has an element with that index.
func (a Array) Has(index int) bool {
	_, found := slices.BinarySearchFunc(a.Elements, index, func(e Element, index int) int { return cmp.Compare(int(e.Index), index) })
	return found
}
