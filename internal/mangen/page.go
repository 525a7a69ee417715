package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// files ends the page of each program.
var files = map[string]string{"cloud-nodes": `.SH FILES
.TP
.I /etc/cloud\-nodes/config.yml
The settings, unless others are named.
.TP
.I /usr/share/doc/lsf\-dispatch/docs/cloud.md
The manual.
`, "lsf-dispatch": `.SH FILES
.TP
.I /etc/arvados/config.yml
The settings, unless others are named.
.TP
.I /etc/lsf\-dispatch/environment
LSF_PROFILE and EXTRA_OPTS, for the systemd unit.
.TP
.I ~/.local/state/lsf\-dispatch
A user's built-in queue.
.TP
.I /usr/share/doc/lsf\-dispatch/docs
The manual.
`}

// page returns a command's man page. Cobra's own generator reads help text as
// Markdown, which turns "[flags] (...)" into a link and drops what is in <>.
func page(cmd *cobra.Command) string {
	var b strings.Builder
	root := cmd.Root().Name()
	fmt.Fprintf(&b, ".TH %s 1 \"\" %s\n.nh\n.ad l\n", text(strings.ToUpper(pageName(cmd))), text(root))
	fmt.Fprintf(&b, ".SH NAME\n%s \\- %s\n", text(pageName(cmd)), text(cmd.Short))
	fmt.Fprintf(&b, ".SH SYNOPSIS\n%s\n", text(cmd.UseLine()))
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&b, ".br\n%s COMMAND ...\n", text(cmd.CommandPath()))
	}
	fmt.Fprintf(&b, ".SH DESCRIPTION\n%s\n", strings.ReplaceAll(text(cmp.Or(cmd.Long, cmd.Short)), "\n\n", "\n.PP\n"))
	for i, sub := range subcommands(cmd) {
		if i == 0 {
			b.WriteString(".SH COMMANDS\n")
		}
		fmt.Fprintf(&b, ".TP\n.B %s\n%s. See \\fB%s\\fR(1).\n", text(sub.Name()), text(sub.Short), text(pageName(sub)))
	}
	b.WriteString(".SH OPTIONS\n")
	for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		flags.VisitAll(func(f *pflag.Flag) { b.WriteString(option(f)) })
	}
	if cmd.Example != "" {
		fmt.Fprintf(&b, ".SH EXAMPLES\n.nf\n%s\n.fi\n", text(cmd.Example))
	}
	if cmd.HasParent() {
		fmt.Fprintf(&b, ".SH SEE ALSO\n.BR %s (1)\n", text(root))
	} else {
		b.WriteString(files[root])
	}
	return b.String()
}

func option(f *pflag.Flag) string {
	if f.Hidden {
		return ""
	}
	names := "--" + f.Name
	if f.Shorthand != "" {
		names = "-" + f.Shorthand + ", " + names
	}
	value, usage := pflag.UnquoteUsage(f)
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
		usage += " (default " + f.DefValue + ")"
	}
	return fmt.Sprintf(".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", text(names), text(value), text(usage))
}

// text keeps roff from reading s as requests, or changing its quotes and dashes.
func text(s string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, ".", `\&.`).Replace(s)
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func subcommands(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
}
