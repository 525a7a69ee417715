package task

import (
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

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
