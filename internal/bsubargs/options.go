// Package bsubargs reads what people write for bsub: its options, resource
// requirements, index lists, dependency conditions and #BSUB lines. It does no
// I/O. The built-in queue checks a task's own options with it, submit reads job
// scripts with it, and package lsf joins those options to the site's.
package bsubargs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Option is one option of bsub, such as -q and its queue.
type Option struct {
	// Name includes the dash.
	Name string
	// Value is meaningful only with HasValue, since it may be empty.
	Value    string
	HasValue bool
}

// With returns an option that has a value.
func With(name, value string) Option { return Option{name, value, true} }

// Words returns the options as a command line.
func Words(options ...Option) (words []string) {
	for _, o := range options {
		if words = append(words, o.Name); o.HasValue {
			words = append(words, o.Value)
		}
	}
	return words
}

// The options of LSF 10.1, by whether a value follows them.
var (
	valued = strings.Fields(`-a -alloc_flags -app -b -C -c -clusters -cn_cu -cn_mem -core_isolation -csm -cwd -D -data -datagrp
		-E -e -eo -Ep -env -eptl -ext -extsched -F -f -freq -G -g -gpu -hostfile -i -is -J -Jd -jobaff -jsdl -jsdl_strict -jsm -json
		-k -L -ln_mem -ln_slots -Lp -M -m -mig -n -network -nnodes -notify -o -oo -outdir -P -p -pack -ptl -Q -q -R -rcacct -rnc
		-S -s -sla -smt -sp -stage -step_cgroup -T -t -U -u -v -W -w -wa -We -wt -yaml`)
	switches = strings.Fields(`-ar -B -datachk -H -h -hl -I -Ip -IS -ISp -ISs -Is -IX -K -N -Ne -r -rn -ti -tty -ul -V -x -XF -Zs`)
)

// Parse reads a command line that holds only options. As in bsub, the value of
// a one-letter option may be joined to it. An option that LSF 10.1 lacks may be
// a site's own, and is taken to have a value unless another option follows.
func Parse(words []string) (options []Option, err error) {
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		name, rest, spaced := strings.Cut(word, " ")
		switch {
		case len(word) < 2 || word[0] != '-' || word == "--":
			return nil, fmt.Errorf("%.80q is neither an option nor the value of one, so bsub would take it for the command", word)
		case slices.Contains(switches, word):
			options = append(options, Option{Name: word})
		case slices.Contains(valued, word) && len(words) == 0:
			return nil, fmt.Errorf("%s needs a value", word)
		case slices.Contains(valued, word):
			options, words = append(options, With(word, words[0])), words[1:]
		case spaced && slices.Contains(valued, name): // Both were given in one pair of quotes.
			options = append(options, With(name, strings.TrimSpace(rest)))
		case spaced && slices.Contains(switches, name):
			return nil, fmt.Errorf("%.80q holds more than one option; give each by itself", word)
		case hasJoinedValue(word):
			options = append(options, With(word[:2], word[2:]))
		case len(words) > 0 && !strings.HasPrefix(words[0], "-"):
			options, words = append(options, With(word, words[0])), words[1:]
		default:
			options = append(options, Option{Name: word})
		}
	}
	return options, nil
}

// hasJoinedValue tells -n4 and -qlong from a site's own option, such as -scratch.
func hasJoinedValue(word string) bool {
	takesAnyText, startsNumber := strings.ContainsRune("JoeiqPRGQwk", rune(word[1])), len(word) > 2 && word[2] >= '0' && word[2] <= '9'
	return slices.Contains(valued, word[:2]) && (takesAnyText || startsNumber)
}

// Value returns the last value that the options give to a name.
func Value(options []Option, name string) (value string, given bool) {
	for _, o := range slices.Backward(options) {
		if o.Name == name {
			return o.Value, true
		}
	}
	return "", false
}

// Without returns the options that bear none of the names.
func Without(options []Option, names ...string) []Option {
	return slices.DeleteFunc(slices.Clone(options), func(o Option) bool { return slices.Contains(names, o.Name) })
}

// refusals gives, for the options that no task may have, the reason.
var refusals = []struct{ names, why string }{
	{"-J", "a task's job is found again by its name, which is the task's id; use --name, or --array"},
	{"-K", "bsub would not return until the job ends; use --wait"},
	{"-I -Ip -Is -IS -ISp -ISs -IX -XF -tty", "a task is not interactive; use --follow to see its output"},
	{"-r -Q -k -mig", "LSF would start the command again by itself; use --retries"},
	{"-env", "the job would lose variables that the task needs; use --env, or submit with fewer"},
	{"-o -oo", "that file would get none of the command's output; use --output"},
	{"-e -eo", "that file would get none of the command's output; use --error"},
	{"-i -is", "the command would not get that input; use --input"},
	{"-cwd", "the command would not run there; use --dir"},
	{"-pack -jsdl -jsdl_strict -json -yaml -Zs", "bsub would submit something other than the task"},
	{"-h -V", "bsub would submit nothing"},
}

// Check refuses an option with which a task could be lost, run twice, or not
// get what the option promises.
func (o Option) Check() error {
	for _, refusal := range refusals {
		if slices.Contains(strings.Fields(refusal.names), o.Name) {
			return errors.New(o.Name + " is not for a task: " + refusal.why)
		}
	}
	return nil
}
