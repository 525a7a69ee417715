package lsf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// piece is literal text, or else a code.
type piece struct {
	text string
	code byte
	// reserved and limit say that the code is inside rusage[], or is the value
	// of -M: the places where a site may count per slot.
	reserved, limit bool
	// onHost says that the code is in a value of -R or -gpu, which speak of each host.
	onHost bool
}

type argument struct {
	source string
	pieces []piece
}

// template is a parsed list of arguments.
type template struct {
	field string
	route int
	args  []argument
}

func parseTemplate(field string, route int, sources []string) (template, error) {
	t := template{field: field, route: route}
	for i, source := range sources {
		before := ""
		if i > 0 {
			before = sources[i-1]
		}
		pieces, err := parseArgument(source, before)
		if err != nil {
			return t, t.errorAt(i, err)
		}
		t.args = append(t.args, argument{source, pieces})
	}
	return t, nil
}

// forWholeJob matches a code whose amount LSF is told not to multiply.
var forWholeJob = lazy.Regexp(`^\w+/(job|host)\b`)

// parseArgument also takes the argument before this one, which may be its option.
func parseArgument(source, option string) ([]piece, error) {
	if strings.ContainsRune(source, 0) {
		return nil, advice.Errorf("%q holds a NUL character", source).Fix("remove it")
	}
	var pieces []piece
	for rest := source; ; {
		text, after, _ := strings.Cut(rest, "%")
		if after == "" { // No code is left. A final lone % stays.
			return append(pieces, piece{text: rest}), nil
		}
		switch code, _ := utf8.DecodeRuneInString(after); code {
		case '%':
			pieces = append(pieces, piece{text: text + "%"})
		case 'C', 'M', 'T', 'G', 'U', 'N', 'W':
			before := source[:len(source)-len(after)]
			reserved := strings.LastIndex(before, "rusage[") > strings.LastIndex(before, "]") && !forWholeJob().MatchString(after)
			pieces = append(pieces, piece{text: text}, piece{code: after[0], reserved: reserved, limit: option == "-M", onHost: option == "-R" || option == "-gpu"})
		default:
			return nil, advice.Errorf("unknown code %%%c in %q", code, source).
				Fix("the codes are %%C %%M %%T %%G %%U %%N %%W, and %%%%%c passes %%%c on to LSF", code, code)
		}
		rest = after[1:]
	}
}

// sources returns the arguments as they were written.
func (t template) sources() []string {
	sources := make([]string, len(t.args))
	for i, arg := range t.args {
		sources[i] = arg.source
	}
	return sources
}

func (t template) errorAt(index int, problem error) error {
	_, fix := advice.Parts(problem)
	return &TemplateError{Field: t.field, Route: t.route, Index: index, Problem: problem.Error(), Fix: fix}
}

// check refuses options that would hide the job from us or keep bsub from
// returning, and reports whether the template names the job.
func (t template) check() (named bool, err error) {
	for i, arg := range t.args {
		switch s := arg.source; {
		case s == "-J%U", s == "-J" && i+1 < len(t.args) && t.args[i+1].source == "%U":
			named = true
		case s == "-J":
			return false, t.errorAt(i, errors.New(`"-J" must be followed by exactly "%U": jobs are found again by that name`))
		case s == "-K", s == "-I", s == "-Ip", s == "-Is":
			return false, t.errorAt(i, advice.Errorf("%q makes bsub wait until the job ends", s).Fix("remove it"))
		}
	}
	return named, nil
}

// values is what codes stand for in one submission.
type values struct {
	id      string
	spec    dispatch.Spec
	perSlot MemoryPerSlot
}

func (t template) render(v values) []string {
	args := make([]string, 0, len(t.args))
	for i, arg := range t.args {
		if i > 0 && v.lacks(t.args[i-1].source, arg.source) {
			args = args[:len(args)-1]
			continue
		}
		text := "" // Most arguments are one piece, which this does not copy.
		for _, p := range arg.pieces {
			text += v.expand(p)
		}
		args = append(args, text)
	}
	return args
}

// lacks reports whether an option would set a limit that the container does
// not ask for. bsub refuses a limit of 0.
func (v values) lacks(option, value string) bool {
	switch option {
	case "-W", "-We":
		return v.spec.RunTime <= 0 && value == "%W"
	case "-M", "-D":
		return v.spec.Memory <= 0 && strings.HasPrefix(value, "%M")
	case "-Jd":
		return v.spec.Name == "" && value == "%N"
	}
	return false
}

func (v values) expand(p piece) string {
	switch p.code {
	case 'U':
		return v.id
	case 'N':
		return description(v.spec)
	case 'C':
		return strconv.Itoa(max(v.size(p).CPUs, 1))
	case 'G':
		return strconv.Itoa(v.size(p).GPUs)
	case 'M':
		return v.mebibytes(v.size(p).Memory, p)
	case 'T':
		return v.mebibytes(v.size(p).Scratch, p)
	case 'W':
		return strconv.FormatInt(divideUp(int64(v.spec.RunTime), int64(time.Minute)), 10)
	}
	return p.text
}

func (v values) spreads() bool { return v.spec.PerHost != dispatch.Size{} }

// size returns the size that a code speaks of: the container's, or its share on
// one host. What is reserved for each slot is a share of the whole.
func (v values) size(p piece) dispatch.Size {
	if v.spreads() && p.onHost && (!p.reserved || !v.reservesPerSlot()) {
		return v.spec.PerHost
	}
	return v.spec.Size
}

// maxDescription is in characters, and within what -Jd takes whatever they are.
const maxDescription = 1000

// description returns a container's name for -Jd. Sites' hooks often let a shell
// read bsub's options, so a name from anyone who does not set bsub's variables
// anyway loses the characters by which it could run a command there.
func description(spec dispatch.Spec) string {
	name := fmt.Sprintf("%.*s", maxDescription, spec.Name)
	if strings.HasPrefix(name, "-") { // Neither we nor a site's wrapper may take it for an option.
		name = " " + name
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || len(spec.SubmitterEnv) == 0 && strings.ContainsRune("\"\\$`", r) {
			return '_'
		}
		return r
	}, name)
}

func (v values) mebibytes(bytes int64, p piece) string {
	n := divideUp(bytes, 1<<20)
	if p.reserved && v.reservesPerSlot() || p.limit && v.perSlot == PerSlotAll {
		n = divideUp(n, int64(max(v.spec.CPUs, 1)))
	}
	return strconv.FormatInt(n, 10)
}

func (v values) reservesPerSlot() bool {
	return v.perSlot == PerSlotReservation || v.perSlot == PerSlotAll
}

func divideUp(n, by int64) int64 {
	if n <= 0 {
		return 0
	}
	return (n-1)/by + 1
}

// templates is Settings, parsed.
type templates struct {
	useDefault, useDefaultGPU bool
	main, gpu, extra          template
	routes                    []parsedRoute
	perSlot                   MemoryPerSlot
	spotResource              string
}

type parsedRoute struct {
	Route
	template template
}

func compile(s Settings) (*templates, error) {
	t := &templates{
		useDefault:    s.Template == nil,
		useDefaultGPU: s.Template == nil && s.GPUArguments == nil,
		perSlot:       cmp.Or(s.MemoryPerSlot, PerSlotNo),
		spotResource:  s.SpotResource,
	}
	if !slices.Contains([]MemoryPerSlot{PerSlotNo, PerSlotReservation, PerSlotAll, PerSlotAuto}, t.perSlot) {
		return nil, advice.Errorf("MemoryPerSlot is %q", t.perSlot).Fix("it must be auto, no, reservation or all")
	}
	var failure error
	parse := func(field string, route int, sources []string) template {
		parsed, err := parseTemplate(field, route, sources)
		failure = cmp.Or(failure, err)
		return parsed
	}
	t.main = parse("Template", 0, s.Template)
	t.gpu = parse("GPUArguments", 0, s.GPUArguments)
	t.extra = parse("ExtraArguments", 0, s.ExtraArguments)
	for i, route := range s.Routes {
		t.routes = append(t.routes, parsedRoute{route, parse("Routes", i, route.Arguments)})
	}
	return t, failure
}

// check refuses templates that render, but whose jobs we could not follow.
func (t *templates) check() error {
	named, err := t.main.check()
	if err == nil && !named && !t.useDefault {
		err = t.main.errorAt(-1, advice.Errorf("the job has no name").Fix(`add "-J", "%%U", by which it is found again`))
	}
	for _, other := range t.additions() {
		_, otherErr := other.check()
		err = cmp.Or(err, otherErr)
	}
	return err
}

// additions returns every template but the main one.
func (t *templates) additions() []template {
	all := []template{t.gpu, t.extra}
	for _, route := range t.routes {
		all = append(all, route.template)
	}
	return all
}

var tmpTerm = lazy.Regexp(`\b(max)?tmp *[>=]+ *%T`)

// asksForTmp reports whether every container asks LSF for %T of room in /tmp.
func (t *templates) asksForTmp() bool {
	return t.useDefault || slices.ContainsFunc(slices.Concat(t.main.sources(), t.extra.sources()), tmpTerm().MatchString)
}
