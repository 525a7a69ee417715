package commands

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/placeholder"
)

// rowFlag is a flag's value that has braces, and so is filled in for each row of a sheet.
type rowFlag struct{ name, text string }

// key returns the key of a task file that means the same as the flag.
func (f rowFlag) key() string {
	if f.name == "tag" || f.name == "limit" || f.name == "bsub-arg" {
		f.name += "s"
	}
	return strings.ReplaceAll(f.name, "-", "_")
}

func (f rowFlag) compile(compiler *placeholder.Compiler) (placeholder.Template, error) {
	if f.name == "input" || f.name == "output" || f.name == "error" {
		return compiler.Escaped(f.text, "%") // So that %J in a cell stays %J.
	}
	return compiler.Text(f.text)
}

func hasBraces(text string) bool { return strings.Contains(text, "{") }

// numberOrPlaceholder is the value of a flag for a number, size or time. It sets
// aside a text with braces, which it could not read.
type numberOrPlaceholder struct {
	pflag.Value
	name  string
	aside *[]rowFlag
}

func (v numberOrPlaceholder) Set(text string) error {
	if hasBraces(text) {
		*v.aside = append(*v.aside, rowFlag{v.name, text})
		return nil
	}
	return v.Value.Set(text)
}

// allowPlaceholders lets the flags for numbers, sizes and times take placeholders.
func (o *submitOptions) allowPlaceholders(flags *pflag.FlagSet) {
	for _, name := range []string{"cpus", "memory", "time", "scratch", "gpus", "per-host", "priority", "retries"} {
		flag := flags.Lookup(name)
		flag.Value = numberOrPlaceholder{flag.Value, name, &o.rowFlags}
	}
}

// takeRowFlags moves the values with braces out of what holds for every task.
// Without --each, braces are only text.
func (o *submitOptions) takeRowFlags() error {
	if o.each == "" && len(o.rowFlags) > 0 {
		return fmt.Errorf("--%s %.40q: a placeholder needs --each FILE", o.rowFlags[0].name, o.rowFlags[0].text)
	}
	if o.each == "" {
		return nil
	}
	take := func(name, text string) bool {
		if hasBraces(text) {
			o.rowFlags = append(o.rowFlags, rowFlag{name, text})
		}
		return hasBraces(text)
	}
	for _, flag := range []struct {
		name  string
		value *string
	}{
		{"name", &o.Name}, {"queue", &o.Queue}, {"image", &o.Image}, {"dir", &o.dir},
		{"project", &o.Project}, {"user-group", &o.UserGroup}, {"app", &o.App},
		{"input", (*string)(&o.InputFile)}, {"output", (*string)(&o.OutputFile)}, {"error", (*string)(&o.ErrorFile)},
	} {
		if take(flag.name, *flag.value) {
			*flag.value = ""
		}
	}
	takeFrom := func(name string, values []string) []string {
		return slices.DeleteFunc(values, func(text string) bool { return take(name, text) })
	}
	o.Tags, o.After = takeFrom("tag", o.Tags), takeFrom("after", o.After)
	o.AfterAny, o.AfterTag = takeFrom("after-any", o.AfterAny), takeFrom("after-tag", o.AfterTag)
	o.Env, o.Resources, o.Limits = takeFrom("env", o.Env), takeFrom("resources", o.Resources), takeFrom("limit", o.Limits)
	if slices.ContainsFunc(o.BsubArgs, hasBraces) { // They all go, to keep their order.
		for _, word := range o.BsubArgs {
			o.rowFlags = append(o.rowFlags, rowFlag{"bsub-arg", word})
		}
		o.BsubArgs = nil
	}
	return nil
}
