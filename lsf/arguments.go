package lsf

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// arguments returns bsub's arguments for one job.
func (t *templates) arguments(whole values, avoid []string) []string {
	own := ownOptions(whole.spec)
	v := whole.leftToTemplates(own)
	args := t.main.render(v)
	if t.useDefault {
		args = defaultArguments(v)
	}
	if v.spec.GPUs > 0 {
		args = append(args, t.gpu.render(v)...)
		if t.useDefaultGPU {
			args = append(args, defaultGPUArguments(v)...)
		}
	}
	args = override(args, t.extra.render(v))
	for _, route := range t.routes {
		if route.matches(whole.spec) {
			args = override(args, route.template.render(v))
		}
	}
	if v.spec.Queue != "" {
		args, own = override(args, []string{"-q", v.spec.Queue}), bsubargs.Without(own, "-q")
	}
	if v.spec.Report != "" && !slices.Contains(args, "-o") && !slices.Contains(args, "-oo") {
		args = append(args, "-o", v.spec.Report)
	}
	args = withOwn(args, own, v.spreads())
	if t.spotResource != "" && !v.spec.Preemptible {
		args = selecting(args, []string{"!" + t.spotResource})
	}
	return avoiding(args, avoid)
}

// defaultArguments selects hosts only by their fixed sizes, so that a cluster
// that is merely busy does not answer "no suitable hosts".
func defaultArguments(v values) []string {
	args := []string{"-J", v.id, "-rn"}
	if v.spec.Name != "" {
		args = append(args, "-Jd", v.expand(piece{code: 'N'}))
	}
	var selects, reserves, sections []string
	if v.spec.CPUs > 0 {
		args = append(args, "-n", strconv.Itoa(v.spec.CPUs))
	}
	host := v.size(piece{onHost: true})
	if host.CPUs > 1 {
		selects = append(selects, "ncpus>="+strconv.Itoa(host.CPUs))
	}
	megabytes := func(bytes int64, p piece) string { return v.mebibytes(bytes, p) + "MB" }
	if v.spec.Memory > 0 {
		args = append(args, "-M", megabytes(v.spec.Memory, piece{limit: true}))
		selects = append(selects, "maxmem>="+megabytes(host.Memory, piece{}))
		reserves = append(reserves, "mem="+v.expand(piece{code: 'M', reserved: true, onHost: true})+"MB")
	}
	if v.spec.Scratch > 0 {
		selects = append(selects, "maxtmp>="+megabytes(host.Scratch, piece{}))
		reserves = append(reserves, "tmp="+v.expand(piece{code: 'T', reserved: true, onHost: true})+"MB")
	}
	if v.spec.RunTime > 0 {
		args = append(args, "-W", v.expand(piece{code: 'W'}))
	}
	if selects != nil {
		sections = append(sections, "select["+strings.Join(selects, " && ")+"]")
	}
	if reserves != nil {
		sections = append(sections, "rusage["+strings.Join(reserves, ":")+"]")
	}
	return append(args, "-R", strings.Join(append(sections, "span[hosts=1]"), " "))
}

func defaultGPUArguments(v values) []string {
	request := "num=" + v.expand(piece{code: 'G', onHost: true})
	if v.reservesPerSlot() {
		request += "/host"
	}
	return []string{"-gpu", request}
}

// singleValued lists common options of bsub that take one value and make
// sense only once.
var singleValued = []string{"-q", "-n", "-M", "-D", "-W", "-We", "-P", "-G", "-g", "-m", "-o", "-e", "-app", "-sla", "-sp", "-gpu"}

// override appends more to args, and takes out the options that it replaces,
// so that nothing rests on which of two LSF would prefer.
func override(args, more []string) []string {
	kept := args[:0]
	for i := 0; i < len(args); i++ {
		if slices.Contains(more, args[i]) && slices.Contains(singleValued, args[i]) {
			i++
			continue
		}
		kept = append(kept, args[i])
	}
	return append(kept, more...)
}

// option returns the last value that args give to an option.
func option(args []string, name string) string {
	for i := len(args) - 2; i >= 0; i-- {
		if args[i] == name {
			return args[i+1]
		}
	}
	return ""
}

const longestHostName = 253

var (
	hostName      = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	selectSection = lazy.Regexp(`\bselect\s*\[([^\]]*)\]`)
	anySection    = lazy.Regexp(`\b[a-z]+\s*\[|$`)
)

// avoiding keeps a job off hosts.
func avoiding(args, hosts []string) []string {
	var terms []string
	for _, host := range hosts {
		if len(host) <= longestHostName && hostName().MatchString(host) {
			terms = append(terms, "hname!='"+host+"'")
		}
	}
	return selecting(args, terms)
}

// selecting adds conditions on a job's hosts. It extends a resource requirement
// that is there, since some relatives of LSF take only one.
func selecting(args, terms []string) []string {
	if terms == nil {
		return args
	}
	and := func(selection string) string {
		if selection = strings.TrimSpace(selection); selection != "" {
			selection = "(" + selection + ") && "
		}
		return "select[" + selection + strings.Join(terms, " && ") + "]"
	}
	plain := -1
	for i := 1; i < len(args); i++ {
		switch {
		case args[i-1] != "-R":
		case strings.Contains(args[i], "{"):
			return args // A compound requirement takes no common selection.
		case selectSection().MatchString(args[i]):
			at := selectSection().FindStringSubmatchIndex(args[i])
			args[i] = args[i][:at[0]] + and(args[i][at[2]:at[3]]) + args[i][at[1]:]
			return args
		case plain < 0:
			plain = i
		}
	}
	if plain < 0 {
		return append(args, "-R", and(""))
	}
	// What comes before the first section is a selection without its keyword.
	at := anySection().FindStringIndex(args[plain])[0]
	args[plain] = strings.TrimSpace(and(args[plain][:at]) + " " + args[plain][at:])
	return args
}
