package fakelsf

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

const (
	badRequirement words = "Bad resource requirement syntax"
	maxRequirement       = 64 << 10
	maxCount             = 1 << 20
)

var (
	sizePattern    = lazy.Regexp(`^(\d{1,12}(?:\.\d*)?)(?i:([KMGT])B?)?$`)
	sectionPattern = lazy.Regexp(`^\s*(\w+)\s*\[([^\[\]]*)\]`)
	sectionStart   = lazy.Regexp(`\w+\s*\[`)
)

// unitMiB returns the size of a unit such as "GB" or "g".
func unitMiB(unit string) float64 {
	return math.Pow(1024, float64(strings.Index("KMGT", strings.ToUpper(unit[:1]))-1))
}

// parseSize returns a size in MiB. A bare number is in the given unit.
func (c *Cluster) parseSize(text, unit string) (float64, bool) {
	m := sizePattern().FindStringSubmatch(text)
	if m == nil || m[2] != "" && c.volclava() {
		return 0, false
	}
	if m[2] != "" {
		unit = m[2]
	}
	n, _ := strconv.ParseFloat(m[1], 64)
	return n * unitMiB(unit), n*unitMiB(unit) < 1<<40
}

func parseCount(text string, least int) (int, bool) {
	n, err := strconv.Atoi(text)
	return n, err == nil && n >= least && n <= maxCount
}

// perSlot reads the /task, /host or /job after an amount.
func (c *Cluster) perSlot(text string) (amount string, perSlot, ok bool) {
	amount, scope, scoped := strings.Cut(text, "/")
	if !scoped {
		return amount, c.opts.PerSlotMemory, true
	}
	return amount, scope == "task", !c.volclava() && (scope == "task" || scope == "host" || scope == "job")
}

// require reads one -R into s.
func (c *Cluster) require(s *submission, text string) error {
	if len(text) > maxRequirement {
		return badRequirement
	}
	// What comes before any section is a selection.
	bare := len(text)
	if at := sectionStart().FindStringIndex(text); at != nil {
		bare = at[0]
	}
	if strings.TrimSpace(text[:bare]) != "" {
		text = "select[" + text[:bare] + "]" + text[bare:]
	}
	seen := map[string]bool{}
	for strings.TrimSpace(text) != "" {
		m := sectionPattern().FindStringSubmatch(text)
		if m == nil {
			return badRequirement
		}
		if seen[m[1]] {
			return words(`Error near "` + m[1] + `" : duplicate section`)
		}
		seen[m[1]], text = true, text[len(m[0]):]
		if err := c.section(s, m[1], strings.TrimSpace(m[2])); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) section(s *submission, name, text string) error {
	switch name {
	case "select":
		return c.selectSection(s, text)
	case "rusage":
		return c.rusageSection(s, text)
	case "span":
		key, value, _ := strings.Cut(strings.ReplaceAll(text, " ", ""), "=")
		switch n, ok := parseCount(value, -1); {
		case ok && key == "hosts" && (n == 1 || n == -1):
			s.need.oneHost = n == 1
		case ok && key == "ptile" && n > 0:
			s.need.tile = n
		default:
			return words("Error in span section: " + text)
		}
	case "order", "same", "cu", "affinity":
	default:
		return badRequirement
	}
	return nil
}

func (c *Cluster) selectSection(s *submission, text string) error {
	if text == "" {
		return nil
	}
	e, err := c.parseSelection(text)
	if err != nil {
		return err
	}
	if earlier := s.selects; earlier != nil {
		s.selects = func(h *host) number { return truthOf(earlier(h).holds() && e(h).holds()) }
	} else {
		s.selects = e
	}
	s.need.selection += "(" + text + ") && "
	return nil
}

func (c *Cluster) rusageSection(s *submission, text string) error {
	for term := range strings.FieldsFuncSeq(strings.ReplaceAll(text, " ", ""), func(r rune) bool { return r == ':' || r == ',' }) {
		key, value, _ := strings.Cut(term, "=")
		value, perSlot, ok := c.perSlot(value)
		mib, isSize := c.parseSize(value, c.opts.Unit)
		count, isCount := parseCount(value, 0)
		_, isLicence := c.opts.Licences[key]
		switch {
		case ok && isSize && key == "mem":
			s.need.memory = amount{int64(math.Ceil(mib)), perSlot}
		case ok && isSize && key == "tmp":
			s.need.scratch = amount{int64(math.Ceil(mib)), perSlot}
		case ok && isCount && key == "ngpus_physical":
			s.need.gpus, s.need.gpusPerSlot = count, perSlot
		case ok && isCount && isLicence:
			if s.licences == nil {
				s.licences = map[string]int{}
			}
			s.licences[key] = count
			s.need.licenceTerms += term + ":"
		case key == "swp" || key == "duration" || key == "decay":
		default:
			return words("Error in rusage section: " + term)
		}
	}
	return nil
}

// requireGPUs reads -gpu into s.
func (c *Cluster) requireGPUs(s *submission, text string) error {
	s.need.gpus, s.need.gpusPerSlot = 1, c.opts.PerSlotMemory
	for term := range strings.SplitSeq(text, ":") {
		key, value, ok := strings.Cut(term, "=")
		if key == "num" {
			var scoped bool
			value, s.need.gpusPerSlot, scoped = c.perSlot(value)
			s.need.gpus, ok = parseCount(value, 0)
			ok = ok && scoped
		}
		if !ok && text != "-" {
			return words(text + ": GPU requirement is not valid")
		}
	}
	return nil
}

// requirement returns a need as LSF shows it, with the defaults merged in.
func (c *Cluster) requirement(n *need) string {
	text := "select[" + n.selection + "(type == local)] order[r15s:pg] "
	var reserved []string
	if n.memory.mib > 0 {
		reserved = append(reserved, fmt.Sprintf("mem=%.2f", float64(n.memory.mib)/unitMiB(c.opts.Unit)))
	}
	if n.scratch.mib > 0 {
		reserved = append(reserved, fmt.Sprintf("tmp=%.2f", float64(n.scratch.mib)/unitMiB(c.opts.Unit)))
	}
	if n.licenceTerms != "" {
		reserved = append(reserved, strings.TrimSuffix(n.licenceTerms, ":"))
	}
	if reserved != nil {
		text += "rusage[" + strings.Join(reserved, ":") + "] "
	}
	if n.oneHost {
		text += "span[hosts=1] "
	} else if n.tile > 0 {
		text += "span[ptile=" + strconv.Itoa(n.tile) + "] "
	}
	return text
}
