package tes

import (
	"maps"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
)

// lsfOptions holds the parameters for a task's own LSF options. A site must
// allow each, since they can charge another project or, as bsub's -E does, run a
// command outside the task's container.
var lsfOptions = map[string]func(w wishes, value string) error{
	"project":    func(w wishes, value string) error { return setText(&w.Project, value) },
	"user_group": func(w wishes, value string) error { return setText(&w.UserGroup, value) },
	"app":        func(w wishes, value string) error { return setText(&w.App, value) },
	"per_host":   func(w wishes, value string) error { return setNumber(&w.PerHost, value) },
	"resources": func(w wishes, value string) error {
		w.Resources = []string{value}
		return nil
	},
	"bsub_args": func(w wishes, value string) (err error) {
		w.BsubArgs, err = bsubargs.SplitWords(value)
		return err
	},
}

func setText(text *string, value string) error {
	*text = value
	return nil
}

// parameterSet holds backend parameters by name.
type parameterSet map[string]func(w wishes, value string) error

// supported returns the parameters of a site that allows those options.
func supported(allowedOptions []string) parameterSet {
	set := parameterSet(maps.Clone(parameters))
	for _, name := range allowedOptions {
		if option := lsfOptions[name]; option != nil {
			set[name] = option
		}
	}
	return set
}

func (p parameterSet) names() []string { return slices.Sorted(maps.Keys(p)) }

// notAllowed says what the site must do, if any of the keys is an option that it does not allow.
func notAllowed(keys ...string) string {
	if slices.ContainsFunc(keys, func(key string) bool { return lsfOptions[strings.ToLower(key)] != nil }) {
		return "an LSF option counts only if the site lists it in Standalone.TES.AllowedOptions; "
	}
	return ""
}

// ignoredTags warns of each tag that stands for an option which the site does not allow.
func (p parameterSet) ignoredTags(tags map[string]string) (warnings []string) {
	for _, name := range parameterSet(lsfOptions).names() {
		if p[name] == nil && tags[tagPrefix+name] != "" {
			warnings = append(warnings, "The tag "+tagPrefix+name+" has no effect: "+strings.TrimSuffix(notAllowed(name), "; ")+".")
		}
	}
	return warnings
}
