package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/internal/timerslack"
)

// The exit codes of a command that never ran, as shells and env(1) have them.
const (
	ExitSetup         = 125
	ExitNotExecutable = 126
	ExitNotFound      = 127
)

// Execution is an order and all that an [Executor] needs to run it.
type Execution struct {
	Order
	// Home is the task's own directory on the shared file system.
	Home string
	// Images is where the store's tasks keep container images.
	Images string
	// ScriptPath is where the order's Script is, which Command then runs.
	ScriptPath string
	// Environ is the whole environment for a command on this host.
	Environ        []string
	Stdin          io.Reader
	Stdout, Stderr *os.File
	// Signals tells of the signals that come to the job. They reach a running
	// command by themselves.
	Signals <-chan os.Signal
	// Meter, if set, adds up what the commands use.
	Meter *Meter
}

// Exec is the plain Executor: it runs Command in Dir. The command stays in the
// job's process group, where the scheduler's signals reach it.
func Exec(e Execution) Result {
	dir := string(e.Dir)
	if err := checkDir(dir); err != nil {
		return failure(ExitSetup, "cannot enter the working directory %q: %v", dir, err).blamed(err)
	}
	path := lookPath(e.Command[0], dir, e.Environ)
	if path == "" {
		return failure(ExitNotFound, "cannot find the command %q in the task's PATH", e.Command[0])
	}
	start := func(path string, args []string) (*exec.Cmd, error) {
		cmd := &exec.Cmd{Path: path, Args: args, Dir: dir, Env: e.Environ, Stdin: e.Stdin, Stdout: e.Stdout, Stderr: e.Stderr}
		return cmd, timerslack.Start(cmd)
	}
	cmd, err := start(path, e.Command)
	if errors.Is(err, syscall.ENOEXEC) { // A script with no #! line, which a shell would run.
		cmd, err = start("/bin/sh", slices.Concat([]string{"sh", path}, e.Command[1:]))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return failure(ExitNotFound, "cannot find the command %q, or the interpreter that it names", e.Command[0])
	} else if err != nil {
		return failure(ExitNotExecutable, "cannot run the command: %v", err).blamed(err)
	}
	return cmp.Or(e.Meter, &Meter{}).Wait(cmd)
}

func failure(code int, format string, args ...any) Result {
	return Result{ExitCode: code, Setup: code == ExitSetup, Error: fmt.Sprintf(format, args...)}
}

// blamed marks the failure to start a command as the site's, if err says so.
func (r Result) blamed(err error) Result {
	r.SiteFault = isSiteFault(err)
	return r
}

// lookPath finds a command as a shell in dir with that environment would. It
// returns "" if there is none.
func lookPath(name, dir string, env []string) string {
	if strings.Contains(name, "/") {
		return name
	}
	search := "/usr/local/bin:/usr/bin:/bin"
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			search = value
		}
	}
	for entry := range strings.SplitSeq(search, ":") {
		if !filepath.IsAbs(entry) {
			entry = filepath.Join(dir, entry)
		}
		if path, err := exec.LookPath(entry + "/" + name); err == nil {
			return path
		}
	}
	return ""
}
