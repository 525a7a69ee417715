package placeholder

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

// awkward holds cells that would do harm, or be changed, if a shell or awk read them.
var awkward = []string{
	"plain", "", "a b", " a ", "it's", `"q"`, `a\`, `\\n\t`, `\'`, `'; touch hit; '`, `"; touch hit; "`, "$(touch hit)", "`touch hit`", "a;touch hit",
	"$HOME", "${x}", "*", "?", "[a]", "~", "{a,b}", "{v}", "}", ")", "#c", "a\nb", "a\\\nb", "\ta", "!!", "&", "-n", "2", "if", "A=b", "%s", "é☃", "caf\xe9",
	"a\rb", "EOF", "EOF)", "x\nEOF\ntouch hit", `"); system("touch hit"); print("`, "a[$(touch hit)]", "\x01\x7f",
}

// places are commands that print the cell between < and >.
var places = []struct {
	command string
	// bashOnly is set for syntax that sh lacks, and mayRefuse where some cells cannot stand.
	bashOnly, mayRefuse bool
}{
	{command: `printf '<%s>' {v}`},
	{command: `printf '<%s>' {v}>&1`},
	{command: `printf %s '<{v}>'`},
	{command: `printf %s "<{v}>"`},
	{command: `printf %s \<{v}\> # {v}`},
	{command: `e=; printf '<%s>' $e{v}`},
	{command: `e=; printf %s "<$e{v}>"`},
	{command: `x={v}; printf '<%s>' "$x"`},
	{command: `export x={v}; printf '<%s>' "$x"`},
	{command: `for x in {v}; do printf '<%s>' "$x"; done`},
	{command: `case {v} in {v}) printf '<%s>' {v};; esac`},
	{command: `printf %s "$(printf '<%s>' {v})"`},
	{command: `printf %s "$(printf %s "$(printf %s '<{v}>')")"`},
	{command: "x=`printf '<%s>' {v}`; printf %s \"$x\"", mayRefuse: true},
	{command: "printf %s \"`printf %s '<{v}>'`\"", mayRefuse: true},
	{command: "printf %s \"`printf %s \"<{v}>\"`\"", mayRefuse: true},
	{command: `printf '<%s>' ${unset:-{v}}`, mayRefuse: true},
	{command: `printf %s "<${unset:-{v}}>"`, mayRefuse: true},
	{command: `sh -c 'printf "<%s>" {v}'`},
	{command: `env A=1 bash -o pipefail -ec "printf %s '<{v}>'"`},
	{command: `sh -c "sh -c 'printf %s \"<{v}>\"'"`},
	{command: `sh -c 'printf "<%s>" "$1"' sh {v}`},
	{command: `eval printf "'<%s>'" {v}`},
	{command: `command eval printf "'<%s>'" {v}`},
	{command: `env sh -c 'printf "<%s>" {v}' watch`, mayRefuse: true},
	{command: `echo | awk '{printf "%s", "<{v}>"}'`},
	{command: `echo | awk -F , "/\"/ || 1 {printf \"%s\", \"<{v}>\"}"`},
	{command: `awk -v x={v} 'BEGIN {printf "<%s>", x}'`},
	{command: "tr -d '\\n' <<EOF\n<{v}>\nEOF", mayRefuse: true},
	{command: "printf '<%s>' \"$(cat <<'EOF'\n{v}\nEOF\n)\"", mayRefuse: true},
	{command: "tr -d '\\n' <<-EOF\n\t$(printf '<%s>' {v})\n\tEOF", mayRefuse: true},
	{command: `echo "printf '<%s>' {v}" | sh`, mayRefuse: true},
	{command: "sh <<EOF\nprintf '<%s>' {v}\nEOF", mayRefuse: true},
	{command: `printf %s $'<{v}\x3e'`, bashOnly: true},
	{command: `[[ {v} == {v} ]] && cat <(printf '<%s>' {v})`, bashOnly: true},
	{command: `a=({v}); printf '<%s>' "${a[@]}"`, bashOnly: true},
	{command: `set -- {{v},x}; printf '<%s>' "$1"`, bashOnly: true},
	{command: `[[ {v} -eq 2 ]] && printf '<%s>' $(({v}))`, bashOnly: true, mayRefuse: true},
	{command: `n={v}; [[ $n -eq 2 ]] && printf '<%s>' $((n))`, bashOnly: true, mayRefuse: true},
	{command: `s={v}; n=$(printf %s {v} | tr -d -c 2); : $((n + ${#s})) ${s:0:1}; printf '<%s>' "$s"`, bashOnly: true},
	{command: `awk 'BEGIN {system("printf \"<%s>\" {v}")}'`, mayRefuse: true},
	{command: `awk 'BEGIN {print "" | "printf \"<%s>\" {v}; read x"}'`, mayRefuse: true},
	{command: `declare -a a={v}; printf '<%s>' "$a"`, bashOnly: true, mayRefuse: true},
}

func fill(command string, cells ...string) (string, error) {
	compiler := Compiler{Columns: []string{"v", "Sample", "fastq_1", "Read Group", "id"}}
	template, err := compiler.Command(nil, command)
	if err != nil {
		return "", err
	}
	return template.Fill(append(cells, "S", "F", "R", "I", "unused"))
}

// run returns what a program prints in an empty directory, and what it left there.
func run(dir string, args ...string) string {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=/home/me"}
	out, err := cmd.CombinedOutput()
	if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
		return fmt.Sprintf("%s (error %v, files %v)", out, err, left)
	}
	return string(out)
}

// jumbles returns cells that are made of the pieces of a shell's syntax.
func jumbles(n int) (cells []string) {
	pieces := []string{"'", `"`, `\`, "`", "$", "(", ")", "$(", "${", "{", "}", "{a,b}", ",", " ", "\n", "\t", "#", "*", "a", ";", "<", "!", "~", "EOF", "\x01", "\xe4"}
	random := rand.New(rand.NewPCG(1, 2))
	for range n {
		cell := ""
		for range 1 + random.IntN(6) {
			cell += pieces[random.IntN(len(pieces))]
		}
		cells = append(cells, cell)
	}
	return cells
}

func (*Suite) TestACellArrivesAsText(c *check.C) {
	cells := append(jumbles(20), awkward...)
	for _, place := range places {
		// One shell runs the command for all cells, as starting it takes the most time.
		var script, want strings.Builder
		for _, cell := range cells {
			command, err := fill(place.command, cell)
			if err != nil && place.mayRefuse && cell != "2" {
				continue
			}
			c.Assert(err, check.IsNil, check.Commentf("%s", place.command))
			script.WriteString(command + "\necho\n")
			want.WriteString("<" + cell + ">\n")
		}
		file := filepath.Join(c.MkDir(), "script")
		c.Assert(os.WriteFile(file, []byte(script.String()), 0o600), check.IsNil)
		c.Check(run(c.MkDir(), "bash", file), check.Equals, want.String(), check.Commentf("bash: %s", place.command))
		if !place.bashOnly {
			c.Check(run(c.MkDir(), "sh", file), check.Equals, want.String(), check.Commentf("sh: %s", place.command))
		}
	}
}

func (*Suite) TestArgumentsGetTheCellAsItIs(c *check.C) {
	for _, args := range [][]string{
		{"printf", "%s", "<{v}>"}, {"/bin/sh", "-c", `printf '<%s>' {v}`}, {"env", "bash", "-uc", `printf %s "<{v}>"`}, {"awk", `BEGIN {printf "%s", "<{v}>"}`},
	} {
		templates, err := (&Compiler{Columns: []string{"v"}}).Arguments(args)
		c.Assert(err, check.IsNil)
		for _, cell := range awkward {
			filled := make([]string, len(args))
			for i, template := range templates {
				filled[i], err = template.Fill([]string{cell})
				c.Assert(err, check.IsNil)
			}
			c.Check(run(c.MkDir(), filled...), check.Equals, "<"+cell+">", check.Commentf("%q", filled))
		}
	}
}

func (*Suite) TestOnlyPlainCellsMayReachCode(c *check.C) {
	const cell = "x; touch hit"
	for _, command := range []string{
		"bash -euo pipefail <<E\necho {v}\nE", "cat <<E | sh\necho {v}\nE", `echo echo {v} | bash -o pipefail`, `echo echo {v} | (nice bash -s a)`,
		`echo echo {v} | sh -c sh`, `echo echo {v} | bash /dev/stdin`, `echo echo {v} | $SHELL`, `echo ls {v} | ssh -p 22 h`,
		`echo {v} | xargs -I% sh -c "echo %"`, `find {v} -exec sh -c 'echo {}' \;`, `echo {v} | awk '{system("echo " $0)}'`,
		`flock l -c "echo {v}"`, `c="echo {v}"; flock l -c "$c"`, `unheard-of --command "echo {v}"`, `$SHELL -ec "echo {v}"`,
		`c="echo {v}"; eval "$c"`, `f() { eval "$1"; }; f {v}`, `c={v}; trap "echo $c" EXIT`, `sh -c 'eval "echo $1"' sh {v}`,
		`bash -c "$(echo echo {v})"`, `eval "$(echo echo {v})"`, `bash <(echo echo {v})`, `. <(echo echo {v})`,
		`taskset 1 ssh h echo {v}`, `c={v}; command eval echo "$c"`,
	} {
		_, err := fill(command, cell)
		c.Check(err, check.ErrorMatches, `\{v\} is .* only letters, digits .*`, check.Commentf("%s", command))
		_, err = fill(command, "x")
		c.Check(err, check.IsNil, check.Commentf("%s", command))
	}
	for _, command := range []string{
		`eval "$(micromamba shell hook -s bash)" && source "$rc"; a {v}`, `a {v}; source env.sh`, `bash -o pipefail run.sh {v}`, `gzip -c in/{v}.fq`,
		`python train.py eval {v}`, `trap 'rm "$t"' EXIT; while read -r x; do a {v} "$x"; done`, `flock l a {v}`, `find . -name {v} | xargs ls`,
	} {
		_, err := fill(command, cell)
		c.Check(err, check.IsNil, check.Commentf("%s", command))
	}
	templates, err := (&Compiler{Columns: []string{"v"}}).Arguments([]string{"sh", "-c", `eval "echo $1"`, "sh", "{v}"})
	c.Assert(err, check.IsNil)
	_, err = templates[4].Fill([]string{cell})
	c.Check(err, check.NotNil)
}

func (*Suite) TestHowCommandsRead(c *check.C) {
	for command, want := range map[string]string{
		`bwa mem ref.fa {fastq_1} >{sample}.sam`:   `bwa mem ref.fa F >S.sam`,
		`{sample} {SAMPLE} "{read_group} {v}" {v}`: `'S' S "R a b" 'a b'`,
		`cp {sample}.{bam,bai} {Read Group}`:       `cp 'S'.{bam,bai} R`,
		`echo {{sample}} {{sampel}} \{sample}`:     `echo {sample} {sampel} \{sample}`,
		`echo "a\{sample}" 'a\{sample}'`:           `echo "a\\"'S'"" 'a\S'`,
	} {
		got, err := fill(command, "a b")
		c.Check(err, check.IsNil)
		c.Check(got, check.Equals, want)
	}
	got, err := fill(`echo {1..{v}} ${x:{v}} ${a[{v}]}`, "3")
	c.Check(err, check.IsNil)
	c.Check(got, check.Equals, `echo {1..3} ${x:3} ${a[3]}`)
}

func (*Suite) TestOtherBracesAreLeftAlone(c *check.C) {
	for _, text := range []string{
		`${sample} ${Sampel} ${v:-x} "${id}"`, `{a,b} {sample,id} {1..3} {a..z} x{,.bak}`, `'{print $1}' '{print}' '{ print id }' '{next}' '{id++}' '{s+=$1} END {print s}'`,
		`; find . -exec rm {} +; xargs -I{x} a {x}`, `; { a; b; }`, `'a{2}' 'a{2,}'`, `'{"sample": 1}' '{sample: .a}' '{{.Name}}' '{{print}}'`, `{genome}`,
	} {
		got, err := fill("echo {v} "+text, "a")
		c.Check(err, check.IsNil)
		c.Check(got, check.Equals, "echo a "+text)
	}
}

func (*Suite) TestBadTemplatesAndCells(c *check.C) {
	for _, name := range []string{"sampel", "smaple", "samples", "sampl", " sample ", "sample_id", "sample.bam", "samp"} {
		_, err := fill("echo {"+name+"}", "a")
		c.Check(err, check.ErrorMatches, `\{`+name+`\} names no column; did you mean \{Sample\}\?.*`)
	}
	for command, want := range map[string]string{
		`a {fastq1}`:          `.*did you mean \{fastq_1\}.*`,
		`a {fastq_2}`:         `.*did you mean \{fastq_1\}.*`,
		`a {fastq}`:           `.*did you mean \{fastq_1\}.*`,
		`a {di}`:              `.*did you mean \{id\}.*`,
		`a {v} >{sample.sam`:  `\{sample lacks its \}`,
		`a '{v}`:              `cannot tell how to quote the cells.*quote.*`,
		`a @({v})`:            `a cell cannot be quoted where \{v\} stands.*`,
		`sh -c 'a $'{v}`:      `a cell cannot be quoted where \{v\} stands.*`,
		"a <<E\n$x{v}\nE":     `a cell cannot be quoted where \{v\} stands.*`,
		`ssh host ls {v}`:     `\{v\} is "Y Z", and among the arguments of ssh only letters.*--env NAME=\{v\}`,
		`awk '$1 > {v}'`:      `\{v\} is "Y Z", and in awk's code.*`,
		`awk '/"/ && /{v}"/'`: `\{v\} is "Y Z", and in awk's code.*`,
		`echo $(({v} + 1))`:   `\{v\} is "Y Z", and the shell counts with it.*`,
		`[[ -v {v} ]]`:        `\{v\} is "Y Z", and as a variable's name.*`,
		"a `b \\$c {v}`":      `\{v\} is "Y Z", and in backquotes.*`,
		"a \ue000":            `the characters U\+E000.*`,

		`eval eval eval eval a {v}`: `a placeholder may stand inside at most 4 shells`,
	} {
		_, err := fill(command, "Y Z")
		c.Check(err, check.ErrorMatches, want, check.Commentf("%s", command))
	}
	_, err := fill("a <<XY\nX{v}\nXY", "Y")
	c.Check(err, check.ErrorMatches, `\{v\} is "Y", which could end the here-document.*`)

	compiler := Compiler{Columns: []string{"ID", "id", "Id ", "a", "a"}}
	template, err := compiler.Text("{id}{genome}")
	c.Check(err, check.IsNil)
	c.Check(template.Columns(), check.DeepEquals, []int{1})
	c.Check(compiler.Strays, check.DeepEquals, []string{"genome"})
	_, err = compiler.Text("{a}")
	c.Check(err, check.ErrorMatches, `\{a\} may be column 4 or column 5; rename one`)

	template, err = compiler.Command([]string{"tcsh"}, "echo {id}")
	c.Assert(err, check.IsNil)
	_, err = template.Fill([]string{"", "a!"})
	c.Check(err, check.ErrorMatches, `\{id\} is "a!", and in a command for tcsh.*`)
}

func (*Suite) TestEscaped(c *check.C) {
	template, err := (&Compiler{Columns: []string{"v"}}).Escaped("{v}.%J.%{v}.%%{v}", "%")
	c.Assert(err, check.IsNil)
	got, err := template.Fill([]string{"I%J"})
	c.Check(err, check.IsNil)
	c.Check(got, check.Equals, "I%%J.%J.%%I%%J.%%I%%J")
}

// FuzzCell runs a real bash. Its PATH has only the tools that the places use,
// so that a cell which does become a command can do no harm.
func FuzzCell(f *testing.F) {
	tools := f.TempDir()
	for _, name := range []string{"bash", "sh", "env", "awk", "cat", "tr", "touch"} {
		path, err := exec.LookPath(name)
		if err == nil {
			err = os.Symlink(path, tools+"/"+name)
		}
		if err != nil {
			f.Fatal(err)
		}
	}
	f.Setenv("PATH", tools)
	for i, cell := range awkward {
		f.Add(uint(i), cell)
	}
	f.Fuzz(func(t *testing.T, n uint, cell string) {
		place := places[n%uint(len(places))]
		if strings.ContainsAny(cell, "\x00/") || len(cell) > 200 {
			t.Skip("no sheet holds a NUL, and without a slash no cell names a file elsewhere")
		}
		command, err := fill(place.command, cell)
		if err != nil && !place.mayRefuse {
			t.Fatal(err)
		}
		if err != nil || strings.Contains(place.command, "-eq") && cell != "2" {
			return
		}
		if got := run(t.TempDir(), "bash", "-c", command); got != "<"+cell+">" {
			t.Errorf("%q gave %q", command, got)
		}
	})
}

func FuzzCommand(f *testing.F) {
	for _, place := range places {
		f.Add(place.command)
	}
	f.Fuzz(func(t *testing.T, command string) {
		got, err := fill(command, "a")
		if err == nil && strings.ContainsAny(got, markStart+markEnd) {
			t.Errorf("a mark is left in %q", got)
		}
		if err == nil && !strings.Contains(command, "{") && got != command {
			t.Errorf("a command with no placeholder became %q", got)
		}
	})
}
