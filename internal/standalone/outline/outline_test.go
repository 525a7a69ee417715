package outline

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

// elsewhere has the task 100, whose id is "id", and the tasks 101 and 102 with the tag "far".
type elsewhere struct{}

func (elsewhere) ByID(prefix string) (int64, error) {
	if prefix != "id" {
		return 0, task.Errorf(task.NotFound, "", "none")
	}
	return 100, nil
}

func (elsewhere) ByTag(tag string) ([]Stored, error) {
	if tag != "far" {
		return nil, nil
	}
	return []Stored{{Seq: 101}, {Task: Task{Name: "mended"}, Seq: 102, State: task.Failed}}, nil
}

func step(name string, after ...string) task.Request {
	return task.Request{Name: name, Command: task.Strings{"make", name}, After: after}
}

func compare(b task.Batch, run []Stored) (Diff, error) {
	o := New(b)
	for _, r := range b.Tasks {
		o.Add(r)
	}
	return o.Compare(run, elsewhere{})
}

// succeeded returns the run that a first submit leaves once all its tasks have succeeded.
func succeeded(c *check.C, b task.Batch) (run []Stored) {
	d, err := compare(b, nil)
	c.Assert(err, check.IsNil)
	for i, n := range d.Nodes {
		s := Stored{Task: n.Task, Seq: int64(i + 1), State: task.Succeeded}
		for _, e := range n.Edges {
			s.After = append(s.After, max(e.Outside, int64(e.Node+1)))
		}
		run = append(run, s)
	}
	return run
}

func cohort() task.Batch {
	return task.Batch{Run: "r", Tasks: []task.Request{
		step("align.1"), step("align.2"), step("call.1", "align.1"), step("call.2", "align.2"), step("merge", "call.*"),
	}}
}

func (*Suite) TestWhatASecondSubmitDoes(c *check.C) {
	const firstSample = "call.1:dependent merge:dependent"
	for name, tc := range map[string]struct {
		edit func(b *task.Batch, run []Stored)
		want string
	}{
		"nothing":                     {func(*task.Batch, []Stored) {}, ""},
		"order":                       {func(b *task.Batch, _ []Stored) { slices.Reverse(b.Tasks) }, ""},
		"command":                     {func(b *task.Batch, _ []Stored) { b.Tasks[0].Command[1] = "x" }, "align.1:changed[command] " + firstSample},
		"directory":                   {func(b *task.Batch, _ []Stored) { b.Tasks[0].Dir = "/x" }, "align.1:changed[dir] " + firstSample},
		"image":                       {func(b *task.Batch, _ []Stored) { b.Tasks[0].Image = "x" }, "align.1:changed[image] " + firstSample},
		"variable":                    {func(b *task.Batch, _ []Stored) { b.Tasks[0].Env = task.Strings{"A=1"} }, "align.1:changed[env] " + firstSample},
		"output":                      {func(b *task.Batch, _ []Stored) { b.Tasks[4].OutputFile = "x" }, "merge:changed[command]"},
		"script":                      {func(b *task.Batch, _ []Stored) { b.Script, b.Tasks = "x", b.Tasks[4:] }, "merge:changed[command] align.1:left_out align.2:left_out call.1:left_out call.2:left_out"},
		"the submitter's environment": {func(b *task.Batch, _ []Stored) { b.Env, b.Umask = task.Strings{"A=1"}, new(0) }, ""},
		"sizes, once it has started":  {func(b *task.Batch, _ []Stored) { b.Tasks[0].Memory, b.Tasks[0].Priority = 1, 1 }, ""},
		"sizes, before it starts":     {func(b *task.Batch, run []Stored) { b.Tasks[4].Memory, run[4].State = 1, task.Submitted }, "merge:updated"},
		"tags":                        {func(b *task.Batch, _ []Stored) { b.Tasks[0].Tags = []string{"t"} }, "align.1:updated"},
		"the same set in other words": {func(b *task.Batch, _ []Stored) { b.Tasks[4].After = []string{"call.2", "c*1", "call.1"} }, ""},
		"fewer prerequisites":         {func(b *task.Batch, _ []Stored) { b.Tasks[4].After = []string{"call.2"} }, "merge:changed[after]"},
		"any end":                     {func(b *task.Batch, _ []Stored) { b.Tasks[4].After, b.Tasks[4].AfterAny = nil, []string{"call.*"} }, "merge:changed[after]"},
		"a prerequisite outside":      {func(b *task.Batch, _ []Stored) { b.Tasks[4].After = []string{"call.*", "id"} }, "merge:changed[after]"},
		"one outside that is gone":    {func(_ *task.Batch, run []Stored) { run[4].After = append(run[4].After, 100) }, ""},
		"a sample more": {
			func(b *task.Batch, _ []Stored) { b.Tasks = append(b.Tasks, step("call.3")) }, "merge:changed[after] call.3:new",
		},
		"a failure": {
			func(_ *task.Batch, run []Stored) {
				run[0].State, run[2].State, run[4].State = task.Failed, task.Skipped, task.Skipped
			}, "align.1:failed " + firstSample,
		},
		"still running": {func(_ *task.Batch, run []Stored) { run[2].State, run[4].State = task.Running, task.Waiting }, ""},
		"a part": {
			func(b *task.Batch, run []Stored) {
				b.Tasks, b.Tasks[0].Dir, run[1].State = b.Tasks[:1], "/x", task.Failed
			},
			"align.1:changed[dir] align.2:left_out call.1:dependent call.2:left_out merge:dependent",
		},
		"pruned": {
			func(b *task.Batch, _ []Stored) { b.Tasks, b.Prune = slices.Delete(b.Tasks, 3, 4), true }, "merge:changed[after] call.2:pruned",
		},
	} {
		b, run := cohort(), succeeded(c, cohort())
		tc.edit(&b, run)
		d, err := compare(b, run)
		c.Assert(err, check.IsNil)
		var got []string
		for _, n := range d.Nodes {
			if n.Kind != task.DiffUnchanged {
				got = append(got, strings.TrimSuffix(fmt.Sprintf("%s:%s%v", n.Name, n.Kind, n.Changes), "[]"))
			}
		}
		for _, pruned := range d.Pruned {
			got = append(got, pruned.Name+":pruned")
		}
		c.Check(strings.Join(got, " "), check.Equals, tc.want, check.Commentf("%s", name))
	}
}

func (*Suite) TestRefusals(c *check.C) {
	unnamed := task.Request{Command: task.Strings{"true"}}
	for _, tc := range []struct {
		task.Batch
		want string
	}{
		{task.Batch{Tasks: []task.Request{step("x"), step("y"), step("x")}}, `tasks\[2\].name: an earlier task is named "x" too.*`},
		{task.Batch{Tasks: []task.Request{unnamed, unnamed}}, `tasks\[1\].name: an earlier task does the very same.*`},
		{task.Batch{Tasks: []task.Request{step("x", "cal.*")}}, `tasks\[0\].after: "cal.\*" matches the name of no other task of this run`},
		{task.Batch{Tasks: []task.Request{step("x.1", "x.*")}}, `.*matches the name of no other task.*`},
		{task.Batch{Tasks: []task.Request{step("x", "call.1")}, Prune: true}, `.*"call.1" is neither the name of a task that stays.*`},
		{task.Batch{Tasks: []task.Request{{Name: "x", AfterTag: []string{"t"}}}}, `tasks\[0\].after_tag: no other task has the tag "t"`},
		{task.Batch{Tasks: []task.Request{step("x", "x")}}, `.*lead in a circle: x after x`},
		{
			task.Batch{Tasks: []task.Request{step("x"), step("align.1", "merge")}},
			`tasks\[1\].after: .* circle: align.1 after merge \(of an earlier submit\) after call.1 \(of an earlier submit\) after align.1`,
		},
	} {
		tc.Run = "r"
		_, err := compare(tc.Batch, succeeded(c, cohort()))
		c.Check(err, check.ErrorMatches, tc.want)
	}
}

func (*Suite) TestWildcards(c *check.C) {
	for wildcard, want := range map[string][]string{
		"*": {"", "a", "aa", "a.b.c", "[a]?"}, "a*": {"a", "aa", "a.b.c"}, "a*a": {"aa"}, "*.*.*": {"a.b.c"}, "[a]*": {"[a]?"}, "*c*b*": nil,
	} {
		got := slices.DeleteFunc([]string{"", "a", "aa", "a.b.c", "[a]?"}, func(name string) bool { return !matches(strings.Split(wildcard, "*"), name) })
		c.Check(append([]string(nil), got...), check.DeepEquals, want, check.Commentf("%s", wildcard))
	}
}

func (*Suite) TestATagReachesOutsideUnlessTheRunHasIt(c *check.C) {
	far := []string{"far"}
	waiter, bearer := task.Request{Name: "w", Tags: far, AfterTag: far}, task.Request{Name: "mended", Tags: far}
	for _, tc := range []struct {
		task.Batch
		want []Edge
	}{
		{task.Batch{Run: "r", Tasks: []task.Request{waiter}}, []Edge{{Outside: 101}, {Outside: 102}}},
		{task.Batch{Run: "r", Tasks: []task.Request{waiter, bearer}}, []Edge{{Node: 1}}},
		{task.Batch{Tasks: []task.Request{waiter, bearer}}, []Edge{{Outside: 101}, {Node: 1}}},
	} {
		d, err := compare(tc.Batch, nil)
		c.Assert(err, check.IsNil)
		c.Check(d.Nodes[0].Edges, check.DeepEquals, tc.want)
	}
}

// Stored fingerprints must match those of every later release.
func (*Suite) TestFingerprintsNeverChange(c *check.C) {
	r := task.Request{Name: "x", Command: task.Strings{"a", "b"}, Dir: "/d", Image: "i", Env: task.Strings{"B=2", "A=1"}, After: []string{"y"}, CPUs: 2}
	b := task.Batch{Run: "r", CommonEnv: task.Strings{"A=0"}, Tasks: []task.Request{r, step("y")}}
	f := succeeded(c, b)[0].Fingerprint
	c.Check(hex.EncodeToString(f.Bytes()), check.Equals, "1c3d085fc0450d21a0a34c750d50f6968fa24283a8c1cc8abd41cc2c46a00107f9e363d779907dd356129b5b6b838cf5")
	c.Check(ParseFingerprint(f.Bytes()), check.Equals, f)

	b.CommonEnv, b.Tasks[0].Env = task.Strings{"A=1", "B=2"}, nil
	c.Check(succeeded(c, b)[0].Fingerprint, check.Equals, f)
}
