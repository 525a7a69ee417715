package probes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// given returns, as written, each value that any template gives to the options.
func (c *lsfCheckup) given(options ...string) (found []string) {
	templates := [][]string{c.options.Template, c.options.GPUArguments, c.options.ExtraArguments}
	for _, route := range c.options.Routes {
		templates = append(templates, route.Arguments)
	}
	for _, args := range templates {
		for i := 1; i < len(args); i++ {
			if slices.Contains(options, args[i-1]) {
				found = append(found, args[i])
			}
		}
	}
	return found
}

// tryArguments shows the sample's command, and warns of what is known to go
// wrong with arguments that LSF accepts.
func (c *lsfCheckup) tryArguments(ctx context.Context, sample dispatch.Submission) {
	options, spec := c.options, sample.Spec
	if options.MemoryPerSlot == lsf.PerSlotAuto { // Settled here, so that Render runs nothing.
		options.MemoryPerSlot = lsf.PerSlotNo
		if c.parameters.PerSlot {
			options.MemoryPerSlot = lsf.PerSlotReservation
		}
	}
	args, _, err := lsf.Render(ctx, options, sample)
	if err != nil {
		c.Add("Sample job", Refusal(err))
		return
	}
	line := check.Note("for %d CPUs, %s of memory, %s of scratch and %s:",
		spec.CPUs, units.FormatSize(spec.Memory), units.FormatSize(spec.Scratch), units.FormatDuration(spec.RunTime))
	line.Command = args
	c.Add("Sample job", line)

	if c.identity.Relative != "" { // It takes neither units nor -rn.
		c.tryDialect(args)
	} else {
		c.tryUnits()
		if !slices.Contains(args, "-rn") {
			c.Add("Reruns", check.Warn("there is no -rn, so a queue that reruns jobs after a host fails could start a container's job twice",
				addArguments(`"-rn"`)))
		}
	}
	if !slices.Contains(args, "-o") && !slices.Contains(args, "-oo") {
		c.Add("Output", check.Warn("there is no -o, so LSF mails the report of every job", addArguments(`"-o", "/tmp/crunch-run.%%J.out"`)))
	}
	if i := slices.IndexFunc(c.given("-env"), func(list string) bool { return !strings.HasPrefix(list, "all") }); i >= 0 {
		c.Add("Environment", check.Warn(fmt.Sprintf("-env %q may keep from the job the secrets that it needs", c.given("-env")[i]),
			"Remove -env from bsub's arguments."))
	}
	if !c.Offline {
		c.tryDirectories(ctx)
	}
}

// addArguments names the key that adds to a template. Setting the template
// itself would replace all of its default.
func addArguments(words string) string {
	return "Add " + words + " to LSF.ExtraBsubArguments in lsf-dispatch's own file, not Arvados's. That keeps bsub's other arguments."
}

var (
	bareLimit = lazy.Regexp(`^(%[MT]|[1-9]\d*)!?$`)
	bareSize  = lazy.Regexp(`\b((?:max)?(?:mem|tmp|swp) *[<>=]+ *(?:%[MT]|[1-9]\d*))(?:[^\w.]|$)`)
	withUnit  = lazy.Regexp(`\d[KMGT]B?\b`)
)

func (c *lsfCheckup) tryUnits() {
	var bare []string
	for _, option := range []string{"-M", "-D", "-v"} {
		for _, value := range c.given(option) {
			if bareLimit().MatchString(value) {
				bare = append(bare, option+" "+value)
			}
		}
	}
	for _, match := range bareSize().FindAllStringSubmatch(strings.Join(c.given("-R"), "\n"), -1) {
		bare = append(bare, match[1])
	}
	if bare != nil {
		c.Add("Units", check.Warn("there is no unit in "+english.WordSeries(bare, "and")+": LSF reads a bare size as KB, MB or GB, as the site chooses",
			"Write a unit after each size. %M and %T are in MB, so write %MMB and %TMB."))
	}
}

func (c *lsfCheckup) tryDialect(args []string) {
	var refused []string
	for i, arg := range args {
		switch {
		case arg == "-rn", arg == "-We":
			refused = append(refused, arg)
		case arg == "-R" && slices.Contains(args[:i], "-R"):
			refused = append(refused, "a second -R")
		case i > 0 && slices.Contains([]string{"-M", "-D", "-R"}, args[i-1]) && withUnit().MatchString(arg):
			refused = append(refused, "units after sizes")
		}
	}
	if slices.Sort(refused); refused != nil {
		c.Add("Arguments", check.Fail(c.identity.Relative+" does not take "+english.WordSeries(slices.Compact(refused), "or"),
			`Use the template under "volclava" in the manual's page on LSF.`))
	}
}

// tryDirectories looks on this host, which most often mounts what the nodes do.
func (c *lsfCheckup) tryDirectories(ctx context.Context) {
	dirs := c.given("-cwd")
	for _, file := range c.given("-o", "-oo", "-e", "-eo") {
		dirs = append(dirs, filepath.Dir(file))
	}
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		if !filepath.IsAbs(dir) || strings.Contains(dir, "%") {
			continue
		}
		c.Probe(ctx, "Directory", func(context.Context) check.Finding {
			info, err := os.Stat(dir)
			switch {
			case errors.Is(err, fs.ErrPermission):
				return check.Note("%s is closed to this user", dir)
			case err == nil && info.IsDir():
				return check.Pass("%s exists on this host", dir)
			}
			return check.Warn("there is no directory "+dir+" on this host; on a node that lacks it, a job's output is lost or mailed",
				"Create it on every node, for "+c.owner+" to write to, or name another in bsub's arguments.")
		})
	}
}
