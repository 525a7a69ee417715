package bsubargs

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

// expect compares a result with its text or, if that starts with "!", an error with its pattern.
func expect(c *check.C, input, got string, err error, want string) {
	if pattern, fails := strings.CutPrefix(want, "!"); fails {
		c.Check(err, check.ErrorMatches, ".*"+pattern+".*", check.Commentf("%s gave %s", input, got))
	} else {
		c.Check([]any{got, err}, check.DeepEquals, []any{want, nil}, check.Commentf("%s", input))
	}
}

func (*Suite) TestDirectives(c *check.C) {
	for line, want := range map[string]string{
		"#BSUB -J a -n 2":                  "-J|a|-n|2",
		" \t# BSUB\t-Ja -n2 -x":            "-J|a|-n|2|-x",
		"#BSUB-oo out -ooo":                "-oo|out|-o|oo",
		`#BSUB -J "a b"#c -n 2`:            "-J|a b",
		"#BSUB -J a#b # -n 2 isn't read":   "-J|a#b",
		`#BSUB -w done("a") -R model=='x'`: `-w|done("a")|-R|model=='x'`,
		`#BSUB -J "x"[1-2] -P '' -gpu -`:   "-J|x[1-2]|-P||-gpu|-",
		"#BSUB -nnodes 2 -scratch 5 -site": "-nnodes|2|-scratch|5|-site",
		"#BSUB -J $HOME":                   "-J|$HOME",
		"##BSUB -n 2":                      "",
		"#bsub -n 2":                       "",
		"# BSUB options follow":            "",
		"echo #BSUB -n 2":                  "",

		"#BSUB -n 4 cores":               `!"cores" is neither an option`,
		"#BSUB -R rusage[a=1] span[b=1]": "!is neither an option",
		`#BSUB -n 4 \`:                   "!is neither an option",
		"#BSUB -J":                       "!-J needs a value",
		`#BSUB -J "a b`:                  "!never closed",
		"#BSUB –n 4":                     "!long dash",
		"#BSUB -x –n 4":                  "!long dash",
		"#BSUB\u00a0-n 4":                "!no-break space",
		"#BSUB -n\u00a04":                "!no-break space",
		"#BSUB -R “span[hosts=1]”":       "!curly quote",
	} {
		options, err := ParseDirective(line)
		expect(c, line, strings.Join(Words(options...), "|"), err, want)
	}
}

func (*Suite) TestArrays(c *check.C) {
	for list, want := range map[string]string{
		"1-3":           "{[{1 3 1} {2 3 1} {3 3 1}] 0}",
		"[9, 1-6:4]%2":  "{[{1 6 4} {5 6 4} {9 9 1}] 2}",
		"1-2,2":         "{[{1 2 1} {2 2 1}] 0}",
		"2147483647":    "{[{2147483647 2147483647 1}] 0}",
		"":              "!not an index",
		"1..5":          "!not an index",
		"[1-5":          "!not an index",
		"0-9":           "!start at 1",
		"5-1":           "!ends before",
		"1-5:0":         "!step",
		"1-5%0":         "!at once",
		"2147483648":    "!at most",
		"1-1000001":     "!1000000 elements",
		"1-999999,7,8":  "!1000000 elements",
		"1-99999999999": "!at most",
	} {
		array, err := ParseArray(list)
		expect(c, list, fmt.Sprint(array), err, want)
	}
	array, err := ParseArray("1-1000000")
	c.Check([]any{len(array.Elements), array.Has(777), array.Has(0), err}, check.DeepEquals, []any{MaxElements, true, false, nil})
}

func (*Suite) TestDependencies(c *check.C) {
	for condition, want := range map[string]string{
		"align":                              "align ",
		`done("a b") && (done( c* ) && 'd')`: "a b c* d ",
		"done(x[*]) && done('y[2-3]')":       "x[*] y[2] ",
		"done(a) && ended(12) && 13[2]":      "a ended(12) && (13[2])",
		"ended(12) || !exit(13, > 1)":        "ended(12) || !exit(13, > 1)",
		"done(3d)":                           "3d ",
		"ended(a)":                           `!ended\(\) cannot.*--after-any`,
		"exit(a)":                            `!exit\(\) cannot`,
		"done(a) || done(b)":                 `!\|\| and !`,
		"exit(a, 1)":                         "!cannot honour",
		"done(a":                             "!parentheses",
		"done(a) &&":                         "!cannot honour",
		"done(x[0])":                         "!start at 1",
	} {
		d, err := ParseDependency(condition)
		got := ""
		for _, n := range d.Done {
			if got += n.Pattern; n.Paired {
				got += "[*]"
			} else if count := len(n.Indexes.Elements); count > 0 {
				got += fmt.Sprint([]int{count})
			}
			got += " "
		}
		expect(c, condition, got+d.OnIDs, err, want)
	}
}

func (*Suite) TestJoin(c *check.C) {
	for requirements, want := range map[string]string{
		"rusage[mem=1] span[hosts=1];big;span[ptile=2]":  "select[big] rusage[mem=1] span[ptile=2]",
		"select[a || b];select [c];select[]":             "select[(a || b) && c]",
		"rusage[mem=1:tmp=2];rusage[lic=1, mem=3]":       "rusage[tmp=2:lic=1, mem=3]",
		"rusage[mem=1];rusage[lic=1:duration=5]":         "rusage[mem=1,lic=1:duration=5]",
		"rusage[mem=1:duration=5];rusage[mem=2]":         "rusage[mem=2]",
		"rusage[mem=1];rusage[a=1 || b=2:mem=3]":         "rusage[mem=1:a=1 || b=2:mem=3]",
		"span[hosts=1];affinity[core(1):cpubind=socket]": "span[hosts=1] affinity[core(1):cpubind=socket]",
		"span[hosts=1];select[a;rusage[mem=1] and more":  "span[hosts=1];select[a;rusage[mem=1] and more",
	} {
		c.Check(strings.Join(Join(strings.Split(requirements, ";")), ";"), check.Equals, want)
	}
}

func (*Suite) TestMemoryInOwnWords(c *check.C) {
	options := []Option{With("-M", "1.5GB!"), With("-R", "select[mem>100] rusage[mem=100/task:gmem=7]"), With("-R", "rusage[mem=5]"), With("-P", "1")}
	c.Check(strings.Join(Words(ScaleMemory(options, 2)...), " "), check.Equals, "-M 3GB! -R select[mem>200] rusage[mem=200/task:gmem=7] -R rusage[mem=10] -P 1")
	c.Check(strings.Join(Words(WithoutMemory(options)...), " "), check.Equals, "-R select[mem>100] rusage[gmem=7] -P 1")
	for value, want := range map[string]int64{"4": 4 << 10, "4g": 4 << 30, "1.5MB!": 3 << 19, "4 cores": 0, "-4": 0} {
		c.Check(LimitBytes(value, func() int64 { return 1 << 10 }), check.Equals, want, check.Commentf("%s", value))
	}
}

// FuzzDirective shows that what is checked is what bsub gets.
func FuzzDirective(f *testing.F) {
	f.Add(`#BSUB -Jx -n 2 -R "a b" -site v -x # c`)
	f.Fuzz(func(t *testing.T, line string) {
		options, err := ParseDirective(line)
		if err != nil {
			return
		}
		if again, err := Parse(Words(options...)); err != nil || !slices.Equal(again, options) {
			t.Errorf("%q gives %v, which comes back as %v (%v)", line, options, again, err)
		}
	})
}

func FuzzArray(f *testing.F) {
	f.Add("[1-9:2, 4]%3")
	f.Fuzz(func(t *testing.T, list string) {
		array, _ := ParseArray(list)
		last := int32(0)
		for _, e := range array.Elements {
			if e.Index <= last || e.Index > e.End || len(array.Elements) > MaxElements {
				t.Fatalf("%q gives %v after %d", list, e, last)
			}
			last = e.Index
		}
	})
}

func FuzzDependency(f *testing.F) {
	f.Add(`done("a*") && b[1-3] && ended(7)`)
	f.Fuzz(func(t *testing.T, condition string) {
		if d, err := ParseDependency(condition); err == nil && d.Done == nil && d.OnIDs == "" {
			t.Errorf("%q is dropped in silence", condition)
		}
	})
}

func FuzzJoin(f *testing.F) {
	f.Add("select[a] rusage[mem=1 || b=2] span[hosts=1]", "c rusage[lic=1:duration=2]")
	f.Fuzz(func(t *testing.T, site, own string) {
		joined := Join([]string{site, own})
		if again := Join(joined); len(again) > len(joined) {
			t.Errorf("%q and %q give %q, and then %q", site, own, joined, again)
		}
		options := []Option{With("-R", site), With("-M", own)}
		_, _ = ScaleMemory(options, 2), WithoutMemory(options)
	})
}
