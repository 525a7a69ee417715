package fakelsf

import (
	"cmp"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// Impersonate acts as an LSF command and exits, if this program was started
// under the name of one. Otherwise it returns. A test binary that calls it
// first in TestMain can give its own path to [Serve].
func Impersonate() {
	cmd := Command{Args: os.Args, Env: os.Environ()}
	if !slices.Contains(commandNames(), cmd.name()) {
		return
	}
	umask := syscall.Umask(0) // Nothing else runs yet, and ownUmask would cost a command 3% more.
	syscall.Umask(umask)
	cmd.Umask = fmt.Sprintf("%04o", umask)
	exit, err := impersonate(cmd)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", cmd.name(), err)
	}
	syscall.Exit(exit) // Unlike os.Exit, it skips the chatter of an instrumented test binary.
}

func impersonate(cmd Command) (exit int, err error) {
	self, err := os.Executable()
	if err != nil {
		return failed, err
	}
	dir, inner := filepath.Dir(self), cmd
	if cmd.name() == "sudo" {
		if inner, err = sudo(cmd); err != nil {
			return 1, err
		}
		if err := leaveUnlessOurs(inner, dir); err != nil {
			return 1, err
		}
	}
	if readsScript(inner) {
		script, err := io.ReadAll(io.LimitReader(os.Stdin, maxRequest+1))
		if err != nil {
			return failed, err
		}
		if len(script) > maxRequest {
			return failed, words("The script is larger than 64 MiB. Job not submitted.")
		}
		cmd.Stdin = string(script)
	}
	cmd.Dir, _ = os.Getwd() // Without one, jobs run in /tmp.
	return relay(cmd, filepath.Join(dir, socketFile))
}

// leaveUnlessOurs replaces this process with a command that sudo was given, a
// site's wrapper for instance, unless the cluster in dir answers for it.
func leaveUnlessOurs(cmd Command, dir string) error {
	path, err := exec.LookPath(cmd.Args[0])
	if err != nil {
		if path, err = exec.LookPath(filepath.Join(dir, binDir, cmd.Args[0])); err != nil {
			return fmt.Errorf("%s: command not found", cmd.Args[0])
		}
	}
	if target, _ := filepath.EvalSymlinks(path); target == filepath.Join(dir, clientFile) && programs[cmd.name()].run != nil {
		return nil
	}
	return syscall.Exec(path, cmd.Args, setenv(cmd.Env, userVariable+"="+cmd.User))
}

// readsScript reports whether cmd is a bsub that names no command.
func readsScript(cmd Command) bool {
	opts, command, err := parseOptions(cmd.Args[1:], ibmOptions)
	return cmd.name() == "bsub" && err == nil && len(command) == 0 && !opts.has("pack")
}

func relay(cmd Command, socket string) (exit int, err error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return failed, fmt.Errorf("cannot reach a simulated cluster: %w; start one with `fakelsf run`", err)
	}
	defer func() { _ = conn.Close() }()
	if err := gob.NewEncoder(conn).Encode(cmd); err != nil {
		return failed, err
	}
	for in := gob.NewDecoder(conn); ; {
		var f frame
		if in.Decode(&f) != nil {
			return failed, words(replyLost)
		}
		if err := cmp.Or(write(os.Stderr, f.Stderr), write(os.Stdout, f.Stdout)); err != nil {
			return failed, err
		}
		if f.Last {
			return f.Exit, nil
		}
	}
}

func write(f *os.File, text string) (err error) {
	if text != "" {
		_, err = f.WriteString(text)
	}
	return err
}
