package task

import (
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// ShellCommand returns the text that the command gives to a shell, if it is of that kind.
func (r Request) ShellCommand() (string, bool) {
	if n := len(r.Command); n >= 3 && r.Command[n-2] == "-c" && strings.HasSuffix(r.Command[0], "sh") {
		return r.Command[n-1], true
	}
	return "", false
}

// CommandLine shows the command on one line; a shell's is shown as it was written.
func (r Request) CommandLine() string {
	if text, ok := r.ShellCommand(); ok {
		return terminal.Harmless(text)
	}
	return terminal.ShellLine(r.Command)
}

// Label is what a person knows a task by.
func (r Request) Label() string {
	if r.Name != "" {
		return terminal.Harmless(r.FullName())
	}
	if r.Index > 0 {
		return r.FullName() + " " + r.CommandLine()
	}
	return r.CommandLine()
}

// FullName is the name and, as LSF writes it, any index: align[7].
func (r Request) FullName() string {
	if r.Index == 0 {
		return r.Name
	}
	return r.Name + "[" + strconv.Itoa(r.Index) + "]"
}

// Describe words the amounts of a size that are above zero.
func Describe(s dispatch.Size) string {
	var parts []string
	if s.CPUs > 0 {
		parts = append(parts, english.Plural(s.CPUs, "CPU", "CPUs"))
	}
	if s.Memory > 0 {
		parts = append(parts, units.FormatSize(s.Memory)+" of memory")
	}
	if s.Scratch > 0 {
		parts = append(parts, units.FormatSize(s.Scratch)+" of scratch")
	}
	if s.GPUs > 0 {
		parts = append(parts, english.Plural(s.GPUs, "GPU", "GPUs"))
	}
	return strings.Join(parts, ", ")
}
