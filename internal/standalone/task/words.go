package task

import (
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// CommandLine shows the command on one line; a shell's is shown as it was written.
func (r Request) CommandLine() string {
	if n := len(r.Command); n >= 3 && r.Command[n-2] == "-c" && strings.HasSuffix(r.Command[0], "sh") {
		return terminal.Harmless(r.Command[n-1])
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
