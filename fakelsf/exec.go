package fakelsf

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lsf-dispatch/lsf-dispatch/internal/proctree"
)

const (
	cannotExecute = 127

	// A job's memory is sampled soon after its start, then ever less often.
	firstSample   = 5 * time.Millisecond
	slowestSample = 100 * time.Millisecond

	// signalGap is the time between two processes of a job, with ChildrenFirst.
	signalGap = 10 * time.Millisecond
)

// Exec is a [Body] that runs the job's script on this machine, as this
// process's user, in a session of its own. It honours -i, -o, -e and -cwd, passes
// on signals, reports the resident memory of the whole process tree, and adds
// LSF's report to the output. It cannot be used in a synctest bubble.
func Exec(ctx context.Context, p *Process) int {
	j := p.process.job
	dir := j.workDir()
	stdout := j.openOutput(dir, "o", "oo", ".out")
	defer func() { _ = stdout.Close() }()
	stderr := stdout
	if j.file("e", "eo") != "" {
		stderr = j.openOutput(dir, "e", "eo", ".err")
		defer func() { _ = stderr.Close() }()
	}
	cmd := &exec.Cmd{
		Dir: dir, Env: setenv(p.Env, "PWD="+dir, userVariable+"="+p.User),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
	}
	if stdout != nil {
		cmd.Stdout = stdout
	}
	if stderr != nil {
		cmd.Stderr = stderr
	}
	code, err := cannotExecute, j.openInput(dir, cmd)
	if err == nil {
		code, err = runScript(ctx, p, cmd)
	}
	if input, ok := cmd.Stdin.(*os.File); ok {
		_ = input.Close()
	}
	if err != nil {
		fmt.Fprintf(stderr, "cannot run the job: %v\n", err)
	}
	if !j.options.has("N") {
		fmt.Fprint(stdout, p.report(dir, code))
	}
	return code
}

// workDir falls back on /tmp without a word, as LSF does.
func (j *job) workDir() string {
	dir := inDir(j.submitDir, j.file("cwd", "cwd"))
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "/tmp"
	}
	return dir
}

func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// openInput gives cmd the file of -i, if there is one.
func (j *job) openInput(dir string, cmd *exec.Cmd) error {
	path := j.file("i", "i")
	if path == "" {
		return nil
	}
	input, err := os.OpenFile(inDir(dir, path), os.O_RDONLY|syscall.O_NONBLOCK, 0) // A pipe may have no writer.
	if err == nil {
		cmd.Stdin = input
	}
	return err
}

// openOutput returns nil for output that LSF would mail.
func (j *job) openOutput(dir, appending, replacing, suffix string) *os.File {
	path := j.file(appending, replacing)
	if path == "" {
		return nil
	}
	path = inDir(dir, path)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, strconv.Itoa(j.ID)+when(j.Index > 0, "."+strconv.Itoa(j.Index))+suffix)
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND | syscall.O_NONBLOCK // A pipe may have no reader.
	if j.options.has(replacing) {
		flags |= os.O_TRUNC
	}
	_, absent := os.Stat(path)
	f, _ := os.OpenFile(path, flags, 0o666)
	if umask, err := strconv.ParseUint(j.Umask, 8, 9); err == nil && absent != nil {
		_ = f.Chmod(0o666 &^ os.FileMode(umask))
	}
	return f
}

func runScript(ctx context.Context, p *Process, cmd *exec.Cmd) (code int, err error) {
	script, err := os.CreateTemp("", "fakelsf-job-")
	if err != nil {
		return cannotExecute, err
	}
	defer func() { _ = os.Remove(script.Name()) }()
	_, err = script.WriteString(p.Script)
	if err = cmp.Or(err, script.Close()); err != nil {
		return cannotExecute, err
	}
	cmd.Args = append(interpreter(p.Script), script.Name())
	if p.Umask != "" && p.Umask != ownUmask() { // Go can set a umask only for its whole process.
		cmd.Args = append([]string{"/bin/sh", "-c", `umask "$0" && exec "$@"`, p.Umask}, cmd.Args...)
	}
	cmd.Path = cmd.Args[0]

	// Pdeathsig fires when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return cannotExecute, err
	}
	supervise(ctx, p, cmd.Process.Pid)
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return cannotExecute, err
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// interpreter reads a #! line as the kernel does.
func interpreter(script string) []string {
	line, _, _ := strings.Cut(script, "\n")
	line, ok := strings.CutPrefix(line, "#!")
	if line = strings.TrimSpace(line); !ok || line == "" {
		return []string{"/bin/sh"}
	}
	if at := strings.IndexAny(line, " \t"); at >= 0 {
		return []string{line[:at], strings.TrimSpace(line[at:])}
	}
	return []string{line}
}

// supervise returns once the leader has exited and its group is killed. It
// leaves the leader unreaped, so that its id cannot be another's meanwhile.
func supervise(ctx context.Context, p *Process, leader int) {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		for unix.Waitid(unix.P_PID, leader, nil, unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
		}
	}()
	interval := firstSample
	sample := time.NewTicker(interval)
	defer sample.Stop()
	for killed := ctx.Done(); ; {
		select {
		case sig := <-p.Signals:
			if p.cluster.opts.Quirks.ChildrenFirst {
				signalUpwards(leader, sig)
			} else {
				signalTree(leader, sig)
			}
		case <-killed:
			signalTree(leader, syscall.SIGKILL)
			killed = nil
		case <-sample.C:
			p.UseMemory((proctree.Resident(leader) + 1<<20 - 1) >> 20)
			interval = min(2*interval, slowestSample)
			sample.Reset(interval)
		case <-exited:
			signalTree(leader, syscall.SIGKILL)
			return
		}
	}
}

// signalTree signals the leader's group, and its descendants in other groups.
// Those that are already gone are no error.
func signalTree(leader int, sig syscall.Signal) {
	tree := proctree.Tree(leader)
	// The leader goes first: it could exit with 0 on seeing a child die.
	_ = syscall.Kill(-leader, sig)
	for _, pid := range tree {
		if group, err := syscall.Getpgid(pid); err == nil && group != leader {
			_ = syscall.Kill(pid, sig)
		}
	}
}

// signalUpwards signals a tree one process at a time, parents after children.
func signalUpwards(leader int, sig syscall.Signal) {
	for _, pid := range slices.Backward(proctree.Tree(leader)) {
		_ = syscall.Kill(pid, sig)
		time.Sleep(signalGap)
	}
}

// ownUmask reads this process's umask without changing it for a moment, as the
// system call would. It returns "" if the kernel does not tell.
func ownUmask() string {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	umask, _, _ := strings.Cut(rest, "\n")
	return umask
}

func (p *Process) report(dir string, code int) string {
	p.cluster.lock()
	j := p.process.job.Job
	p.cluster.unlock()
	subject, verdict := "Done", "Successfully completed."
	if code != 0 || j.ExitReason != "" {
		subject = "Exited"
		verdict = when(j.ExitReason != "", exitReasonText(j.ExitReason)+".\n") + outcome(Exited, code)
	}
	const rule = "------------------------------------------------------------"
	return strings.Join([]string{
		"", rule,
		"Sender: LSF System <lsfadmin@" + p.Host + ">",
		fmt.Sprintf("Subject: Job %d: <%s> in cluster <cluster1> %s\n", j.ID, j.Name, subject),
		fmt.Sprintf("Job was executed on host(s) <%s>, in queue <%s>, as user <%s>.", p.Host, j.Queue, j.User),
		"<" + dir + "> was used as the working directory.\n",
		"Your job looked like:\n", rule, "# LSBATCH: User input", strings.TrimSuffix(j.Script, "\n"), rule + "\n",
		verdict + "\n",
		"Resource usage summary:\n",
		fmt.Sprintf("    Max Memory :                                 %d MB", j.PeakMemoryMiB),
		fmt.Sprintf("    Run time :                                   %s sec.\n", seconds(time.Since(p.Started))),
		"The output (if any) is above this job summary.\n\n",
	}, "\n")
}
