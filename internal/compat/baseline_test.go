package compat

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gopkg.in/check.v1"
)

var update = flag.Bool("update", false, "add what is new to the baseline")

// kinds says how to list each file of the baseline from the code.
var kinds = []kind{
	{"api", goAPI},
	{"commands", commands},
	{"environment", environment},
	{"json", jsonFields},
	{"metrics", metrics},
	{"routes", routes},
	{"settings", settings},
	{"values", values},
}

type kind struct {
	name string
	list func(*tree, *facts) error
}

// facts are the lines of one file.
type facts []string

func (f *facts) addf(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

func (f facts) sorted() facts { return slices.Compact(slices.Sorted(slices.Values(f))) }

func subject(fact string) string {
	name, _, _ := strings.Cut(fact, ": ")
	return name
}

// compare returns a message for each promise that no longer holds, and the
// facts that are new. What took the place of a broken promise is not new.
func compare(promised, present facts) (breaks []string, added facts) {
	promised, present = promised.sorted(), present.sorted()
	lacks := func(all facts, fact string) bool {
		_, found := slices.BinarySearch(all, fact)
		return !found
	}
	for _, fact := range present {
		if lacks(promised, fact) {
			added = append(added, fact)
		}
	}
	for _, fact := range promised {
		if !lacks(present, fact) {
			continue
		}
		if i := slices.IndexFunc(added, func(now string) bool { return subject(now) == subject(fact) }); i >= 0 {
			breaks = append(breaks, fmt.Sprintf("changed: %s\n    now: %s", fact, added[i]))
			added = slices.Delete(added, i, i+1)
		} else {
			breaks = append(breaks, "removed: "+fact)
		}
	}
	return breaks, added
}

// guard compares facts with a file of the baseline. With record, it adds the new ones.
func guard(path string, present facts, record bool) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	promised := facts(strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' }))
	breaks, added := compare(promised, present)
	var broken, unrecorded error
	if len(breaks) > 0 {
		broken = fmt.Errorf("this breaks what %s promises:\n%s", path, strings.Join(breaks, "\n"))
	}
	if len(added) > 0 && record {
		unrecorded = os.WriteFile(path, []byte(strings.Join(append(promised, added...).sorted(), "\n")+"\n"), 0o644)
	} else if len(added) > 0 {
		unrecorded = fmt.Errorf("%s lacks these; if they are to last, run \"make baseline\":\n%s", path, strings.Join(added, "\n"))
	}
	return errors.Join(broken, unrecorded)
}

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{ tree *tree }

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpSuite(c *check.C) {
	var err error
	s.tree, err = loadTree()
	c.Assert(err, check.IsNil)
}

func listed(c *check.C, t *tree, list func(*tree, *facts) error) (f facts) {
	c.Assert(list(t, &f), check.IsNil)
	c.Assert(f, check.Not(check.HasLen), 0)
	return f
}

func (s *Suite) TestBaseline(c *check.C) {
	for _, k := range kinds {
		if err := guard(filepath.Join("baseline", k.name+".txt"), listed(c, s.tree, k.list), *update); err != nil {
			c.Error(err)
		}
	}
}

func (*Suite) TestRecordingOnlyAdds(c *check.C) {
	path := filepath.Join(c.MkDir(), "kind.txt")
	c.Check(guard(path, facts{"c", "a: 1"}, false), check.ErrorMatches, `.* run "make baseline":\na: 1\nc`)
	c.Check(guard(path, facts{"c", "a: 1"}, true), check.IsNil)
	c.Check(guard(path, facts{"c", "a: 1"}, false), check.IsNil)

	c.Check(guard(path, facts{"a: 2", "b"}, true), check.ErrorMatches, "this breaks .*\nchanged: a: 1\n +now: a: 2\nremoved: c")
	data, err := os.ReadFile(path)
	c.Check(err, check.IsNil)
	c.Check(string(data), check.Equals, "a: 1\nb\nc\n")
}
