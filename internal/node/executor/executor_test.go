package executor

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/proctree"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

func Test(t *testing.T) { check.TestingT(t) }

// Suite runs tasks with the stand-in for Apptainer in testdata.
type Suite struct {
	options    Options
	home, data string
	signals    chan os.Signal
	attempt    int
	rules      document.Rules
}

var _ = check.Suite(&Suite{})

type files = map[string]string

func (s *Suite) SetUpTest(c *check.C) {
	program, err := filepath.Abs("testdata/apptainer")
	c.Assert(err, check.IsNil)
	*s = Suite{home: c.MkDir(), data: c.MkDir(), signals: make(chan os.Signal, 1)}
	s.options = Options{Program: program, AllowedDirectories: []string{s.data}}
}

func (s *Suite) execute(c *check.C, order runner.Order) runner.Result {
	s.attempt++
	order.Task, order.Attempt, order.Dir = "id", s.attempt, task.Text(s.home)
	e := runner.Execution{
		Order: order, Home: s.home, Images: s.home + "/images", Signals: s.signals,
		Environ: []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + c.MkDir(), "CALLS=" + s.home + "/calls", "LSB_JOBID=7", "SECRET=s"},
	}
	for name, file := range map[string]**os.File{"stdout": &e.Stdout, "stderr": &e.Stderr} {
		f, err := os.OpenFile(s.home+"/"+name, os.O_WRONLY|os.O_CREATE|os.O_APPEND|os.O_TRUNC, 0o600)
		c.Assert(err, check.IsNil)
		defer func() { _ = f.Close() }()
		*file = f
	}
	return s.options.Run(e)
}

func (s *Suite) run(c *check.C, t document.Task) (result runner.Result, report document.Report) {
	encoded, err := json.Marshal(document.Stored{Task: t, Rules: s.rules})
	c.Assert(err, check.IsNil)
	result = s.execute(c, runner.Order{Document: encoded})
	c.Assert(json.Unmarshal(result.Document, &report), check.IsNil)
	return result, report
}

func (s *Suite) succeed(c *check.C, t document.Task) document.Report {
	result, report := s.run(c, t)
	c.Assert(result.ExitCode, check.Equals, 0, check.Commentf("%s %+v", result.Error, report))
	return report
}

// sh runs a script at the container's root, where its paths are relative.
func sh(script string) []document.Executor {
	return []document.Executor{{Image: "debian", Command: []string{"sh", "-ec", script}}}
}

func (s *Suite) put(c *check.C, content files) {
	for name, text := range content {
		path := filepath.Join(s.data, name)
		c.Assert(os.MkdirAll(filepath.Dir(path), 0o755), check.IsNil)
		c.Assert(os.WriteFile(path, []byte(text), 0o644), check.IsNil)
	}
}

// stored returns all that is below a directory of the storage. Nothing there
// may be hidden, or be a link.
func (s *Suite) stored(c *check.C, dir string) files {
	found, root := files{}, os.DirFS(filepath.Join(s.data, dir))
	c.Assert(fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			c.Check(entry.Type().IsRegular(), check.Equals, true)
			data, _ := fs.ReadFile(root, name)
			found[name] = fmt.Sprintf("%.20s", data)
		}
		c.Check(name, check.Not(check.Matches), `.*\.partial.*`)
		return err
	}), check.IsNil)
	return found
}

func (s *Suite) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.home, name))
	return string(data)
}

func (s *Suite) leftovers() []string {
	found, _ := filepath.Glob(s.home + "/*.work")
	return found
}

var large = strings.Repeat("L", maxCopied+1)

func (s *Suite) TestExecutorsInOrder(c *check.C) {
	report := s.succeed(c, document.Task{
		Inputs:  []document.Input{{Path: "/in", Content: new("text\n"), URL: "ignored"}},
		Volumes: []string{"/v/"},
		Executors: []document.Executor{
			{Image: "debian", Command: []string{"tr", "a-z", "A-Z"}, Stdin: "/in", Stdout: "/v/upper"},
			{Image: "debian", Command: []string{"sh", "-c", "echo 1; echo 2 >&2; echo 3; exit 9"}, Stdout: "/both", Stderr: "/both", IgnoreError: true},
			{Image: "alpine", Command: []string{"sh", "-c", `cat upper; echo "$A$SECRET $LSB_JOBID"; echo e >&2`}, Workdir: "/v", Env: map[string]string{"A": "$a"}},
			{Image: "alpine", Command: []string{"echo", "last"}, Workdir: "/opt"},
			{Image: "alpine", Command: []string{"true"}, Workdir: "/new"},
		},
		Outputs: []document.Output{{Path: "/both", URL: "file://" + s.data + "/a%20b/both"}},
	})
	var logs []string
	for _, log := range report.Executors {
		logs = append(logs, fmt.Sprint(log.ExitCode, log.Stdout, "|", log.Stderr))
	}
	c.Check(logs, check.DeepEquals, []string{"0TEXT\n|", "91\n2\n3\n|1\n2\n3\n", "0TEXT\n$a 7\n|e\n", "0last\n|", "0|"})
	c.Check(s.read("stdout"), check.Equals, "TEXT\n1\n2\n3\nTEXT\n$a 7\nlast\n")
	c.Check(s.stored(c, "."), check.DeepEquals, files{"a b/both": "1\n2\n3\n"})
	c.Check(report.Outputs, check.DeepEquals, []document.OutputLog{{URL: "file://" + s.data + "/a%20b/both", Path: "/both", SizeBytes: 6}})
	c.Check(strings.Count(s.read("calls"), " pull "), check.Equals, 2)
	c.Check(s.read("calls"), check.Not(check.Matches), "(?s).*destination=/opt.*")
	c.Check(s.leftovers(), check.HasLen, 0)
}

func (s *Suite) TestInputs(c *check.C) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "web") }))
	defer server.Close()
	s.put(c, files{"small": "small", "large": large, "dir/x": "x", "project/big": large, "project/sub/y": "y", "project/own": "old"})
	before := s.stored(c, "project")
	report := s.succeed(c, document.Task{
		Inputs: []document.Input{
			{Path: "/in/small", URL: s.data + "/small"}, {Path: "/in/small", URL: s.data + "/small"},
			{Path: "/in/large", URL: s.data + "/large"}, {Path: "/in/dir", URL: s.data + "/dir"},
			{Path: "/in/web", URL: server.URL}, {Path: "/in/empty", Content: new("")},
			{Path: "/p/own", Content: new("new")}, {Path: "/p", URL: s.data + "/project", Type: document.Directory},
			{Path: "/edit/large", URL: s.data + "/large"},
		},
		Executors: sh("cat in/small in/dir/x in/web in/empty p/own >p/made; echo changed >in/small; printf edited >edit/large"),
		Outputs:   []document.Output{{Path: "/p/made", URL: s.data + "/out/made"}, {Path: "/p", URL: s.data + "/out/p"}, {Path: "/edit/large", URL: s.data + "/out/edited"}},
	})
	c.Check(s.stored(c, "out"), check.DeepEquals, files{
		"made": "smallxwebnew", "edited": "edited", "p/made": "smallxwebnew", "p/own": "new", "p/big": large[:20], "p/sub/y": "y",
	})
	c.Check(s.stored(c, "project"), check.DeepEquals, before)
	c.Check(s.stored(c, ".")["small"]+s.stored(c, ".")["large"], check.Equals, "small"+large[:20])
	c.Check(report.Directories, check.DeepEquals, []string{"/in/dir", "/p", "/p"})
	var bound []string
	for word := range strings.FieldsSeq(s.read("calls")) {
		if _, target, _ := strings.Cut(word, "destination="); strings.HasSuffix(target, `",ro`) {
			bound = append(bound, strings.TrimSuffix(target, `",ro`))
		}
	}
	c.Check(bound, check.DeepEquals, []string{"/in/dir", "/in/large", "/p/big", "/p/sub"})
}

func (s *Suite) TestWildcards(c *check.C) {
	var outputs []document.Output
	for dir, pattern := range map[string][2]string{
		"star": {"/o/*.txt", "/o/"}, "deep": {"/o/*/?.txt", "/"}, "class": {"/o/[![:alpha:]]*", "/o"}, "dirs": {"/o/s*", "/o"},
		"any": {"/o/**/b.txt", "/o"}, "stem": {"/o/a.*", "/o/a."}, "none": {"/o/*.bam", "/o"},
	} {
		outputs = append(outputs, document.Output{Path: pattern[0], PathPrefix: pattern[1], URL: s.data + "/" + dir})
	}
	outputs = append(outputs, document.Output{Path: "/o/x[1]", URL: s.data + "/literal"})
	report := s.succeed(c, document.Task{Outputs: outputs, Executors: sh("cd o; mkdir sub; touch a.txt .hidden.txt 1.log sub/b.txt 'x[1]'")})
	c.Check(s.stored(c, "."), check.DeepEquals, files{
		"star/a.txt": "", "deep/o/sub/b.txt": "", "class/1.log": "", "dirs/sub/b.txt": "", "any/sub/b.txt": "", "stem/txt": "", "literal": "",
	})
	c.Check(report.Notes, check.DeepEquals, []string{"Nothing matches the output /o/*.bam."})
}

func (s *Suite) TestADirectoryJoinsWhatIsThere(c *check.C) {
	s.put(c, files{"kept": "kept", "sub/kept": "kept", "sub/a": "old"})
	report := s.succeed(c, document.Task{
		Executors: sh("mkdir o/sub o/empty; printf new >o/sub/a; chmod 555 o/sub/a o/sub"),
		Outputs:   []document.Output{{Path: "/o", URL: s.data, Type: document.Directory}},
	})
	c.Check(s.stored(c, "."), check.DeepEquals, files{"kept": "kept", "sub/kept": "kept", "sub/a": "new"})
	c.Check(s.stored(c, "empty"), check.HasLen, 0)
	c.Check(report.Outputs, check.DeepEquals, []document.OutputLog{{URL: s.data + "/sub/a", Path: "/o/sub/a", SizeBytes: 3}})
	info, err := os.Stat(s.data + "/sub/a")
	c.Assert(err, check.IsNil)
	c.Check(info.Mode()&0o700, check.Equals, fs.FileMode(0o700))
	c.Check(s.leftovers(), check.HasLen, 0)
}

func (s *Suite) TestLinksAmongOutputs(c *check.C) {
	private := c.MkDir() + "/private"
	c.Assert(os.WriteFile(private, []byte("private"), 0o600), check.IsNil)
	s.put(c, files{"large": large, "dir/x": "x", "neighbour": "neighbour"})
	c.Assert(os.Symlink("../neighbour", s.data+"/dir/up"), check.IsNil)
	t := document.Task{
		Inputs: []document.Input{{Path: "/in/large", URL: s.data + "/large"}, {Path: "/in/dir", URL: s.data + "/dir"}},
		Executors: sh(`cd o; printf a >a; mkfifo pipe; ln -s a near; ln -s /o/a far; ln -s ../in/large input; ln -s /in/dir dir
			ln -s . self; ln -s ring ring; ln -s / root; ln -s ../../../calls climb; ln -s ` + private + " host"),
		Outputs: []document.Output{{Path: "/o", URL: s.data + "/out", Type: document.Directory}},
	}
	report := s.succeed(c, t)
	c.Check(s.stored(c, "out"), check.DeepEquals, files{"a": "a", "near": "a", "far": "a", "input": large[:20], "dir/x": "x"})
	c.Check(report.Notes, check.HasLen, 7)

	for name, want := range map[string]string{"host": "leads out", "climb": "leads out", "dir/up": "leads out", "pipe": "neither a file"} {
		t.Outputs = []document.Output{{Path: "/o/a", URL: s.data + "/second/a"}, {Path: "/o/" + name, URL: s.data + "/second/b"}}
		t.Executors[0].Command[2] = strings.Replace(t.Executors[0].Command[2], "cd o;", "cd o; rm -rf dir;", 1)
		result, _ := s.run(c, t)
		c.Check(result.Error, check.Matches, `outputs\[1\]: cannot deliver .*`+want+".*")
		c.Check(s.stored(c, "second"), check.HasLen, 0)
	}

	// Nor does the runner follow such a link for a later executor's streams.
	for _, next := range []document.Executor{{Stdin: "/o/host"}, {Stdout: "/o/host"}, {Stdin: "/o/pipe"}, {Stdout: "/o/pipe"}} {
		next.Image, next.Command = "debian", []string{"cat"}
		t.Executors = append(t.Executors[:1], next)
		result, _ := s.run(c, t)
		c.Check(result.Error, check.Matches, `executors\[1\]: cannot (read|write) .*`)
	}
	data, _ := os.ReadFile(private)
	c.Check(string(data), check.Equals, "private")
}

func (s *Suite) TestAFailureDeliversOnlyStderr(c *check.C) {
	t := document.Task{
		Executors: append(sh("echo half >o/data; echo broke >&2; exit 3"), sh("true")...),
		Outputs:   []document.Output{{Path: "/o/data", URL: s.data + "/data"}, {Path: "/o/log", URL: s.data + "/log"}},
	}
	t.Executors[0].Stderr = "/o/log"
	s.run(c, t)
	result, report := s.run(c, t)
	c.Check([]any{result.ExitCode, result.Error, result.Setup, len(report.Executors)}, check.DeepEquals, []any{3, "executors[0] exited with code 3", false, 1})
	c.Check(s.stored(c, "."), check.DeepEquals, files{"log": "broke\n"})
	c.Check(report.Notes, check.DeepEquals, []string{"The last line on its stderr: broke", "The task's files are kept in " + s.home + "/2.work/root."})
	c.Check(s.leftovers(), check.HasLen, 1)
	c.Check(s.read("2.work/root/o/data"), check.Equals, "half\n")

	s.options.WorkDir = c.MkDir()
	s.run(c, t)
	c.Check(s.read("calls"), check.Matches, "(?s).*source="+s.options.WorkDir+".*")
	c.Check(os.Remove(s.options.WorkDir), check.IsNil)
}

func (s *Suite) TestSystemErrors(c *check.C) {
	s.put(c, files{"file": "", "dir/x": ""})
	c.Assert(os.Symlink(c.MkDir(), s.data+"/exit"), check.IsNil)
	image := func(name string) document.Task {
		return document.Task{Executors: []document.Executor{{Image: name, Command: []string{"true"}}}}
	}
	input := func(name, kind string) document.Task {
		return document.Task{Executors: sh("true"), Inputs: []document.Input{{Path: "/in", URL: s.data + name, Type: kind}}}
	}
	output := func(path, name string) document.Task {
		return document.Task{Executors: sh("touch tmp/o"), Outputs: []document.Output{{Path: path, URL: s.data + name}}}
	}
	for want, t := range map[string]document.Task{
		`executors\[0\]: cannot get the image missing: apptainer pull said "FATAL: manifest unknown".*`: image("missing"),

		`executors\[0\]: cannot get the image .*: no such file.*`:  image(s.data + "/a.sif"),
		`executors\[0\]: .* outside the allowed.*`:                 image(s.data + "/exit/a.sif"),
		`inputs\[0\]: cannot bring .*/none to /in: no such file.*`: input("/none", ""),
		`inputs\[0\]: .*not a directory`:                           input("/file", document.Directory),
		`inputs\[0\]: .* outside the allowed.*`:                    input("/exit", ""),
		`outputs\[0\]: .* outside the allowed.*`:                   output("/tmp/o", "/exit/o"),
		`outputs\[0\]: the executors did not make /tmp/none`:       output("/tmp/none", "/o"),
		`outputs\[0\]: the executors did not make /top`:            output("/top", "/o"),
		`cannot write the file .*/dir: a directory is there`:       output("/tmp/o", "/dir"),
		`cannot write .*/file: not a directory`:                    {Executors: sh("true"), Outputs: []document.Output{{Path: "/d", Type: document.Directory, URL: s.data + "/file"}}},
	} {
		result, _ := s.run(c, t)
		c.Check(result.Error, check.Matches, want)
		c.Check([]any{result.ExitCode, result.Setup}, check.DeepEquals, []any{runner.ExitSetup, true})
	}
	c.Assert(os.Remove(s.data+"/exit"), check.IsNil)
	c.Check(s.stored(c, "."), check.DeepEquals, files{"file": "", "dir/x": ""})
}

func (s *Suite) TestASignalEndsTheTaskThoughItsCommandExitsCleanly(c *check.C) {
	go func() {
		for deadline := time.Now().Add(time.Minute); s.read("stdout") == "" && time.Now().Before(deadline); {
			time.Sleep(5 * time.Millisecond)
		}
		s.signals <- syscall.SIGTERM
		for _, child := range proctree.Children(os.Getpid()) { // As the scheduler does.
			for _, pid := range proctree.Tree(child) {
				_ = syscall.Kill(pid, syscall.SIGTERM)
			}
		}
	}()
	result, report := s.run(c, document.Task{
		Executors: sh("trap 'echo caught; exit 0' TERM; touch o/half; echo ready; while :; do sleep 0.02; done"),
		Outputs:   []document.Output{{Path: "/o/half", URL: s.data + "/half"}},
	})
	c.Check([]any{result.ExitCode, result.Signal, report.Executors[0].Stdout}, check.DeepEquals, []any{143, 15, "ready\ncaught\n"})
	c.Check(s.stored(c, "."), check.HasLen, 0)
	c.Check(s.leftovers(), check.HasLen, 0)
}

func (s *Suite) TestPlainTaskInAnImage(c *check.C) {
	order := runner.Order{Image: "debian", Command: task.Strings{"sh", "-c", `echo "$A$SECRET" >here; exit 4`}, Env: task.Strings{"A=b"}}
	c.Check(s.execute(c, order).ExitCode, check.Equals, 4)
	c.Check(s.read("here"), check.Equals, "b\n")
	c.Check(s.read("stderr"), check.Equals, "Pulling the image docker://debian.\n")

	order.Image = s.home + "/here" // Its user may name any file.
	c.Check(s.execute(c, order).ExitCode, check.Equals, 4)
	s.options.Program = "no-such-program"
	c.Check(s.execute(c, order).Error, check.Matches, "cannot find no-such-program .*")
}
