package fakelsf

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

const badJobName words = "Bad job name"

const reasonArrayLimit = "The job array has reached its running element limit"

// array is the jobs of one bsub -J 'name[1-10]%2'. They share an id.
type array struct {
	name       string
	indexes    []int
	ranges     map[int]indexRange // That which each index is in.
	limit      int                // How many elements may compete or run, or 0.
	elements   []*job
	underWay   int // Elements that have been let compete and are not finished.
	remembered int
}

type indexRange struct{ last, step int }

var (
	arrayName    = lazy.Regexp(`^([^\[\]]*)\[([^\[\]]*)\](?:%(\d{1,9}))?$`)
	rangePattern = lazy.Regexp(`^(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?$`)
)

// parseArray returns nil for a name that makes a plain job.
func (c *Cluster) parseArray(name string) (*array, error) {
	if !strings.Contains(name, "[") {
		return nil, nil
	}
	m := arrayName().FindStringSubmatch(name)
	if m == nil {
		return nil, badJobName
	}
	a := &array{name: m[1]}
	a.limit, _ = strconv.Atoi(m[3])
	var err error
	if a.indexes, a.ranges, err = parseIndexes(m[2], c.opts.MaxArrayIndex); err != nil && c.volclava() {
		return nil, nil // It runs such an array once, with index 0.
	}
	return a, err
}

// parseIndexes reads a list such as 1,4-10:2.
func parseIndexes(list string, largest int) (indexes []int, ranges map[int]indexRange, err error) {
	ranges = map[int]indexRange{}
	for item := range strings.SplitSeq(list, ",") {
		m := rangePattern().FindStringSubmatch(strings.TrimSpace(item))
		if m == nil {
			return nil, nil, badJobName
		}
		first, _ := strconv.Atoi(m[1])
		last, _ := strconv.Atoi(cmp.Or(m[2], m[1]))
		step, _ := strconv.Atoi(cmp.Or(m[3], "1"))
		if first < 1 || last < first || step < 1 {
			return nil, nil, badJobName
		} else if last > largest {
			return nil, nil, words("Job array index too large")
		}
		for index := first; index <= last; index += step {
			ranges[index] = indexRange{last, step}
		}
	}
	return slices.Sorted(maps.Keys(ranges)), ranges, nil
}

// newJobs returns the job that a bsub asks for, or the elements of its array.
func (c *Cluster) newJobs(r *request, opts optionList, script string) ([]*job, error) {
	a, err := c.parseArray(opts.get("J"))
	if err != nil {
		return nil, err
	} else if a == nil {
		j, err := c.newJob(r, opts, script, 0)
		return []*job{j}, err
	}
	for place, index := range a.indexes {
		j, err := c.newJob(r, opts, script, place)
		if err != nil {
			return nil, err
		}
		j.array, j.Index, j.Name = a, index, a.name+"["+strconv.Itoa(index)+"]"
		a.elements = append(a.elements, j)
	}
	a.remembered = len(a.elements)
	return a.elements, nil
}

// takePlace reports whether the limit of a job's array, if any, lets it compete.
func (j *job) takePlace() bool {
	if a := j.array; a != nil && !j.hasPlace {
		if a.isFull() {
			return false
		}
		j.hasPlace = true
		a.underWay++
	}
	return true
}

func (a *array) isFull() bool { return a.limit > 0 && a.underWay >= a.limit }

// leavePlace lets another element compete, once the change under way is complete.
func (c *Cluster) leavePlace(j *job) {
	if !j.hasPlace {
		return
	}
	j.hasPlace = false
	if j.array.underWay--; j.array.limit > 0 {
		c.after(0, func() {
			for _, element := range j.array.elements {
				c.compete(element)
			}
		})
	}
}

// arrayVariables returns what tells an element its place in the array.
func (j *job) arrayVariables() []string {
	variables := []string{"LSB_JOBINDEX=" + strconv.Itoa(j.Index)}
	if a := j.array; a != nil {
		variables = append(variables, "LSB_JOBINDEX_END="+strconv.Itoa(a.ranges[j.Index].last), "LSB_JOBINDEX_STEP="+strconv.Itoa(a.ranges[j.Index].step))
	}
	return variables
}

// hasName reports whether a job, or the array that it is in, fits a pattern.
func (j *job) hasName(pattern string) bool {
	return matches(pattern, j.Name) || j.array != nil && matches(pattern, j.array.name)
}

// jobRef is a job's id, and the index of an element or else 0.
type jobRef struct{ id, index int }

func (j *job) ref() jobRef { return jobRef{j.ID, j.Index} }

func (r jobRef) String() string {
	return strconv.Itoa(r.id) + when(r.index > 0, "["+strconv.Itoa(r.index)+"]")
}

// parseRefs reads ids such as 4, 4[7] and 4[8-10,12]. The id of a whole array
// stands for its elements.
func (c *Cluster) parseRefs(args []string) (refs []jobRef, err error) {
	for _, arg := range args {
		text, list, listed := strings.Cut(arg, "[")
		id, err := strconv.ParseUint(text, 10, 31)
		indexes := []int{0}
		if list, closed := strings.CutSuffix(list, "]"); listed && err == nil {
			if indexes, _, err = parseIndexes(list, c.opts.MaxArrayIndex); !closed || id == 0 {
				err = badJobName
			}
		} else if j := c.byID[int(id)]; j != nil && j.array != nil {
			indexes = j.array.indexes
		}
		if err != nil {
			return nil, words(arg + ": Illegal job ID.")
		}
		for _, index := range indexes {
			if ref := (jobRef{int(id), index}); listed || index == 0 || c.find(ref) != nil {
				refs = append(refs, ref)
			}
		}
	}
	return refs, nil
}

// find returns the job or element that LSF knows by a reference, or nil.
func (c *Cluster) find(ref jobRef) *job {
	j := c.byID[ref.id]
	if j != nil && j.array != nil {
		if place, found := slices.BinarySearch(j.array.indexes, ref.index); found {
			j = j.array.elements[place]
		}
	}
	if j == nil || j.Index != ref.index || j.Forgotten {
		return nil
	}
	return j
}
