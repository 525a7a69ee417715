package commands

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// arrayFlag is a flag for an index list, as in 1-100%10.
type arrayFlag struct {
	bsubargs.Array
	text string
}

func (f *arrayFlag) Type() string   { return "INDEXES" }
func (f *arrayFlag) String() string { return f.text }
func (f *arrayFlag) given() bool    { return len(f.Elements) > 0 }

func (f *arrayFlag) Set(text string) (err error) {
	f.Array, err = bsubargs.ParseArray(text)
	f.text = text
	return err
}

// checkArray refuses an array that would otherwise become something else in silence.
func (o *submitOptions) checkArray() error {
	if namesArray(o.Name) {
		name, list := bsubargs.CutArray(o.Name)
		flags := []string{"--array", strings.NewReplacer("[", "", "]", "").Replace(list)}
		if name != "" {
			flags = append(flags, "-J", name)
		}
		return fmt.Errorf("a name makes no array here; say %s", terminal.ShellLine(flags))
	}
	if o.array.given() && o.each != "" {
		return errArrayOfMany
	}
	return nil
}

// namesArray reports whether a name was meant as bsub's -J 'x[1-100]' is.
func namesArray(name string) bool {
	if !strings.Contains(name, "[") {
		return false
	}
	_, list := bsubargs.CutArray(name)
	_, err := bsubargs.ParseArray(list)
	return (err == nil || strings.HasPrefix(list, "[0-")) && strings.ContainsAny(list, "-,%")
}

var errArrayOfMany = errors.New("--array repeats one command or --script, so it does not go with --file or --each")

// elements returns a task like r for each index, or r alone if there is no
// array. It tells the batch what the elements share.
func elements(r task.Request, array bsubargs.Array, batch *task.Batch) iter.Seq2[entry, error] {
	if len(array.Elements) == 0 {
		return only(r)
	}
	first := array.Elements[0]
	batch.AtOnce, batch.LastIndex, batch.IndexStep = array.AtOnce, int(first.End), int(first.Step)
	return func(yield func(entry, error) bool) {
		for _, e := range array.Elements {
			element := r
			element.Index = int(e.Index)
			if e.End != first.End || e.Step != first.Step { // LSF tells an element of its own range.
				element.Env = append(slices.Clip(r.Env), "LSB_JOBINDEX_END="+strconv.Itoa(int(e.End)), "LSB_JOBINDEX_STEP="+strconv.Itoa(int(e.Step)))
			}
			if !yield(entry{Request: element}, nil) {
				return
			}
		}
	}
}
