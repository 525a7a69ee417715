package commands

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
)

var hostShell = sync.OnceValue(func() string {
	if _, err := exec.LookPath("bash"); err != nil {
		return "sh"
	}
	return "bash"
})

// shWithPipefail runs the "-c COMMAND" that follows it with pipefail. Some images
// have an sh without that option, as Debian's, and others have no bash, as Alpine's.
var shWithPipefail = []string{"sh", "-c", `(set -o pipefail) 2>/dev/null && exec sh -o pipefail "$@"; exec bash -o pipefail "$@"`, "sh"}

// choosePipefail settles whether shell commands run with pipefail: as the flag
// says, or else as the settings do.
func (o *submitOptions) choosePipefail(c *call) error {
	words := strings.Fields(o.shell)
	canSet := len(words) == 0 || shellparse.IsShell(words[len(words)-1]) || shellparse.IsShell(words[0])
	given := c.cmd.Flags().Changed("pipefail")
	if given && o.pipefail && !canSet {
		return fmt.Errorf("--pipefail needs a shell such as bash, not --shell %q", o.shell)
	}
	if !given && c.address.URL != "" {
		defaults, err := c.queue.Defaults(c.cmd.Context())
		if err != nil {
			return err
		}
		c.pipefail = defaults.Pipefail
	}
	if !given {
		o.pipefail = c.pipefail && canSet
	}
	// Whoever says --pipefail=false knows what that means.
	o.cautions.knowsOfPipelines = given && !o.pipefail || !canSet
	return nil
}

// shellCommand returns the program and arguments that run a shell command.
func (o *submitOptions) shellCommand(command string, inImage bool) []string {
	words := strings.Fields(o.shell)
	if len(words) == 0 && inImage {
		words = []string{"sh"}
	} else if len(words) == 0 {
		words = []string{hostShell()}
	}
	if o.pipefail && len(words) == 1 && words[0] == "sh" {
		words = shWithPipefail
	} else if o.pipefail {
		words = append(words, "-o", "pipefail")
	}
	return slices.Concat(words, []string{"-c", command})
}
