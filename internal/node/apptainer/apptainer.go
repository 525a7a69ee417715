// Package apptainer knows the command line of Apptainer and Singularity, and
// keeps the images that they pull in a directory that many hosts share.
package apptainer

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Runtime is the program on this host.
type Runtime struct {
	Program string
	// Arguments are the site's own, for each exec.
	Arguments []string
	// Environ is the environment of the program, not of its containers.
	Environ []string
}

// Find returns the given program, or else apptainer or singularity, by the PATH
// of environ or of this process. It puts the program's directory on its PATH,
// since installations outside the system's directories keep its helpers there.
func Find(program string, environ []string) (Runtime, error) {
	names := []string{"apptainer", "singularity"}
	if program != "" {
		names = []string{program}
	}
	search := os.Getenv("PATH")
	for _, pair := range environ {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			search = value
		}
	}
	dirs := append(filepath.SplitList(search), "")
	if filepath.IsAbs(program) {
		dirs = []string{""}
	}
	for _, name := range names {
		for _, dir := range dirs {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) {
				return Runtime{Program: path, Environ: append(slices.Clone(environ), "PATH="+search+":"+filepath.Dir(path))}, nil
			}
		}
	}
	return Runtime{}, fmt.Errorf("cannot find %s on this host; install it, or set Standalone.Apptainer.Program to its path", strings.Join(names, " or "))
}

// Mount shows a file or directory of the host in a container.
type Mount struct {
	Source, Target string
	ReadOnly       bool
}

// String quotes the paths as CSV, so that they may hold commas and colons.
func (m Mount) String() string {
	quote := func(field string) string { return `"` + strings.ReplaceAll(field, `"`, `""`) + `"` }
	s := fmt.Sprintf("type=bind,%s,%s", quote("source="+m.Source), quote("destination="+m.Target))
	if m.ReadOnly {
		s += ",ro"
	}
	return s
}

// Container is one command in an image.
type Container struct {
	// Image is a path on this host.
	Image   string
	Command []string
	Dir     string
	// Env holds NAME=value pairs. The container gets these and the image's alone.
	Env []string
	// Mounts are made in order.
	Mounts []Mount
	// Scratch, if set, hides the host's directories and processes, and backs the
	// container's home and temporary directories. No process outlives the command.
	Scratch string
	GPUs    bool
	// HideCredentials keeps those for object storage from a container that looks
	// in /proc: its own processes have no variable AWS_*.
	HideCredentials bool
}

// Exec returns the command and the environment that run a container. No shell
// reads an argument or a value, and no value is in an argument.
func (r Runtime) Exec(c Container) (command, environ []string) {
	command = []string{r.Program, "--silent", "exec", "--cleanenv", "--no-eval"}
	if c.Scratch != "" {
		command = append(command, "--contain", "--pid", "--workdir", c.Scratch, "--writable-tmpfs")
	}
	if c.GPUs {
		command = append(command, "--nv")
	}
	if c.Dir != "" {
		command = append(command, "--pwd", c.Dir)
	}
	for _, m := range c.Mounts {
		command = append(command, "--mount", m.String())
	}
	environ = slices.Clone(r.Environ)
	if c.HideCredentials {
		environ = slices.DeleteFunc(environ, func(pair string) bool { return strings.HasPrefix(pair, "AWS_") })
	}
	for _, pair := range c.Env {
		if home, ok := strings.CutPrefix(pair, "HOME="); ok { // It can be set only so.
			command = append(command, "--no-mount", "home", "--home", home)
		} else {
			environ = append(environ, "APPTAINERENV_"+pair, "SINGULARITYENV_"+pair)
		}
	}
	return slices.Concat(command, r.Arguments, []string{c.Image}, c.Command), environ
}
