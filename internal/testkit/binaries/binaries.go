// Package binaries builds this module's programs for end-to-end tests. Run
// those with -count=1: go test does not know that they depend on the programs.
package binaries

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const commands = "github.com/lsf-dispatch/lsf-dispatch/cmd/"

var dir string

// Main is the body of a TestMain: it builds the named programs of cmd/ once,
// runs the tests, removes the programs and exits. If $TEST_PROGRAMS names a
// directory, the programs installed there are tested instead.
func Main(m *testing.M, programs ...string) {
	code, err := run(m, programs)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Dir returns the directory that holds the programs. Any user may read it.
func Dir() string { return dir }

// Path returns the absolute path of one of the programs.
func Path(program string) string { return filepath.Join(dir, program) }

func run(m *testing.M, programs []string) (code int, err error) {
	if dir = os.Getenv("TEST_PROGRAMS"); dir != "" {
		return m.Run(), nil
	}
	if dir, err = os.MkdirTemp("", "binaries-"); err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.Chmod(dir, 0o755); err != nil {
		return 0, err
	}
	// No flag changes how packages compile, so those of go test are reused.
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir)
	for _, program := range programs {
		build.Args = append(build.Args, commands+program)
	}
	if out, err := build.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("cannot build %v: %w\n%s", programs, err, out)
	}
	return m.Run(), nil
}
