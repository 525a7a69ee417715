//go:build tes

package tes_test

import (
	"fmt"
	"net"
	"os"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

// RealSuite has real Apptainer and real clients.
type RealSuite struct {
	site
	*registry
	// tools is the conda environment that holds them.
	tools string
}

var _ = check.Suite(&RealSuite{})

func (s *RealSuite) SetUpSuite(c *check.C) {
	if s.tools = os.Getenv("TES_TOOLS"); s.tools == "" {
		c.Fatal("TES_TOOLS is not set; run make test-tes")
	}
	interfaces, err := net.Interfaces()
	c.Assert(err, check.IsNil)
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			c.Fatalf("some of the engines would reach out through %s; run make test-tes", i.Name)
		}
	}
	s.registry = newRegistry(c)
}

func (s *RealSuite) TearDownSuite(*check.C) {
	if s.registry != nil {
		s.Close()
	}
}

// begin opens the site with more settings for TES, and arguments for Apptainer.
func (s *RealSuite) begin(c *check.C, tes string, arguments ...string) {
	s.open(c, s.tools+"/bin", fmt.Sprintf("{Arguments: [%s]}", strings.Join(append(arguments, "--userns"), ", ")), tes)
	s.pulls.Store(0)
}

func (s *RealSuite) TestContainers(c *check.C) {
	s.begin(c, "")
	write(c, s.data, `big, "odd": name`, strings.Repeat("x", 2<<20))
	write(c, s.data, "reference/genome", "ACGT\n")
	const value = "$(echo no) `no` 'a' \"b\" \\ ,c=d\nline"
	whole := s.create(c, document.Task{
		Inputs: []document.Input{
			{Path: "/work/in,put:1", URL: s.data + `/big, "odd": name`},
			{Path: "/reference", URL: "file://" + s.data + "/reference", Type: document.Directory},
			{Path: "/opt/tool/added", Content: new("added\n")},
		},
		Volumes: []string{"/work"},
		Executors: []document.Executor{
			{Image: s.image, Command: []string{"cat", "own", "added", "-"}, Workdir: "/opt/tool", Stdin: "/reference/genome", Stdout: "/log/first"},
			{Image: s.image, Command: []string{"sh", "-c", `echo >>/work/in,put:1 || touch /reference/new || ls ` + s.data}, IgnoreError: true},
			{Image: s.image, Workdir: "/new/dir", Env: map[string]string{"V": value, "HOME": "/work"}, Command: []string{"sh", "-c",
				`printf '%s|' "$V" "$0" "$HOME" "$PWD" "$FROM_IMAGE"; ln -s /work/in,put:1 /out/linked; cp /log/first /out`, "$HOME `x`"}},
			{Image: s.image, Command: []string{"sh", "-c", "echo top >/top"}},
		},
		Outputs: []document.Output{{Path: "/out/*", PathPrefix: "/out", URL: s.data + "/out"}, {Path: "/top", URL: s.data + "/top"}},
	})
	crowd := document.Task{Executors: []document.Executor{shell(s.image, "cat /inputs/*/* | wc -l")}}
	for i := range 1100 {
		crowd.Inputs = append(crowd.Inputs, document.Input{Path: fmt.Sprintf("/inputs/%090d", i), URL: s.data + "/reference"})
	}
	crowded := s.create(c, crowd)
	unknown := s.create(c, document.Task{Executors: []document.Executor{shell(s.image+"1", "true")}})
	absent := s.create(c, document.Task{Executors: []document.Executor{{Image: s.image, Command: []string{"absent"}}}})
	plain := s.sh(c, "cd "+s.data+" && SECRET=1 lsf-dispatch submit --image "+s.image+` --env A=b -- sh -c 'echo "$A$SECRET $FROM_IMAGE" >plain' 2>/dev/null`)

	logs := s.await(c, whole, "COMPLETE").Logs[0].Logs
	c.Check(logs[1].ExitCode, check.Equals, 1)
	c.Check(logs[1].Stderr, check.Matches, "(?s).*Read-only.*Read-only.*No such file.*")
	c.Check(logs[2].Stdout, check.Equals, value+"|$HOME `x`|/work|/new/dir|yes|")
	c.Check(logs[2].Stderr, check.Equals, "")
	c.Check(read(s.data, "out/first")+read(s.data, "top"), check.Equals, "the image's\nadded\nACGT\ntop\n")
	c.Check(len(read(s.data, "out/linked")), check.Equals, 2<<20)
	c.Check(s.await(c, crowded, "COMPLETE").Logs[0].Logs[0].Stdout, check.Equals, "1100\n")
	c.Check(s.await(c, unknown, "SYSTEM_ERROR").Logs[0].SystemLogs[0], check.Matches, ".*cannot get the image.*manifest unknown.*")
	c.Check(s.await(c, absent, "EXECUTOR_ERROR").Logs[0].SystemLogs[1], check.Matches, `.*"absent": executable file not found.*`)
	s.sh(c, "lsf-dispatch wait "+plain)
	c.Check(read(s.data, "plain"), check.Equals, "b yes\n")
	c.Check(s.pulls.Load(), check.Equals, int32(1))
}

func (s *RealSuite) TestWorkingAndWritableDirectories(c *check.C) {
	s.begin(c, "WritableDirectories: [DATA/w]")
	write(c, s.data, "w/store/old", "old")
	write(c, s.data, "fixed/old", "old")
	c.Assert(os.Symlink(s.data+"/fixed", s.data+"/w/store/link"), check.IsNil)
	logs := s.await(c, s.create(c, document.Task{
		Inputs: []document.Input{{Path: "/store", URL: s.data + "/w/store"}, {Path: "/fixed", URL: s.data + "/w/store/link"}},
		Executors: []document.Executor{
			shell(s.image, "pwd; cat own"),
			shell(s.image, "mv /store/old /store/new; touch /fixed/new /store/link/new /store/../fixed/new; true"),
		},
	}), "COMPLETE").Logs[0].Logs
	c.Check(logs[0].Stdout, check.Equals, "/opt/tool\nthe image's\n")
	c.Check(visible(c, s.data), check.Equals, "fixed/old w/store/new")
}

func (s *RealSuite) TestSwappedLinksLeadNowhere(c *check.C) {
	s.begin(c, "WritableDirectories: [DATA/w]")
	private := c.MkDir()
	write(c, private, "file", "private")
	write(c, s.data, "w/store/sub/file", "own")
	write(c, s.data, "fixed/file", "")

	// The first executor leaves a process that would swap "sub" as the second starts.
	swap := fmt.Sprintf("until test -e /store/go; do sleep 0.01; done; mv /store/sub /store/old; ln -s %s /store/sub", private)
	lingering := s.create(c, document.Task{
		Inputs: []document.Input{{Path: "/store", URL: s.data + "/w/store"}, {Path: "/sub", URL: s.data + "/w/store/sub"}},
		Executors: []document.Executor{
			shell(s.image, "("+swap+") >/dev/null 2>&1 &"),
			shell(s.image, "! grep -qs 'unti[l]' /proc/[0-9]*/cmdline; alone=$?; touch /store/go; exit $alone"),
			shell(s.image, swap),
			shell(s.image, "cat /sub/file; touch /sub/new"),
		},
	})
	mountPoint := func(dir string) string {
		return s.create(c, document.Task{
			Inputs:    []document.Input{{Path: dir + "/a/in", URL: s.data + "/fixed"}},
			Executors: []document.Executor{shell(s.image, fmt.Sprintf("mv %s/a %[1]s/b && ln -s %s %[1]s/a", dir, private)), shell(s.image, "true")},
		})
	}
	shared, scratch := mountPoint("/tmp"), mountPoint("/var/tmp")

	c.Check(s.await(c, lingering, "COMPLETE").Logs[0].Logs[3].Stdout, check.Equals, "own")
	c.Check(s.await(c, shared, "SYSTEM_ERROR").Logs[0].SystemLogs[0], check.Matches, ".*/tmp/a has been replaced by a link.*")
	s.await(c, scratch, "COMPLETE")
	c.Check(s.sh(c, "ls -A "+private), check.Equals, "file\n")
}

// freeAddress returns one on loopback where nothing listens.
func freeAddress(c *check.C) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	c.Assert(err, check.IsNil)
	c.Assert(free.Close(), check.IsNil)
	return free.Addr().String()
}
