package lsf

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// The fields that we ask bjobs for. Among the optional ones, those that more
// versions have and that matter more come first.
var (
	essentialFields = []string{"jobid", "stat", "job_name"}
	listFields      = []string{"exec_host", "queue", "pend_reason"}
	inspectFields   = []string{"exec_host", "user", "queue", "exit_code", "pend_reason", "exit_reason", "max_mem"}
)

// shunTime is how long a guess at what upsets bjobs is acted on.
const shunTime = time.Hour

// fieldMemory remembers what bjobs could not be asked for.
type fieldMemory struct {
	rejected sync.Map // Fields that LSF said it lacks.
	shunned  sync.Map // Lists of fields that failed where a shorter one passed, and until when.
}

func (m *fieldMemory) reject(field string) { m.rejected.Store(field, true) }

func (m *fieldMemory) shun(lists [][]string) {
	for _, fields := range lists {
		m.shunned.Store(strings.Join(fields, " "), time.Now().Add(shunTime))
	}
}

// usable returns those of the optional fields that are worth asking for.
func (m *fieldMemory) usable(optional []string) []string {
	fields := slices.DeleteFunc(slices.Clone(optional), func(field string) bool {
		_, rejected := m.rejected.Load(field)
		return rejected
	})
	for ; len(fields) > 0; fields = fields[:len(fields)-1] {
		if until, shunned := m.shunned.Load(strings.Join(fields, " ")); !shunned || time.Now().After(until.(time.Time)) {
			break
		}
	}
	return fields
}

var (
	badField = words(`\b(not a valid|invalid|unknown|unrecogni[sz]ed|illegal|unsupported|bad)\b.*\bfield|` +
		`\bfield\b.*\b(not valid|invalid|unknown|not supported)`)
	// fieldName finds a name that stands out from the sentence around it.
	fieldName = lazy.Regexp(`[<"'](\w+)[>"']|\b(\w+_\w+|[A-Z]{4,})\b|^(\w+):|: *(\w+)\.?$`)
)

// blamedField returns the optional field to leave out after a failed bjobs, if
// that may help, and whether bjobs itself named it. Otherwise it is a guess:
// some builds of volclava's bjobs crash when asked for too many.
func blamedField(r result, fields []string) (field string, named bool) {
	complaints := lines(r.stderr)
	i := slices.IndexFunc(complaints, badField().MatchString)
	switch {
	case len(fields) == 0:
		return "", false
	case r.crashed():
		return fields[len(fields)-1], false
	case r.err != nil || i < 0:
		return "", false
	}
	for _, match := range fieldName().FindAllStringSubmatch(complaints[i], -1) {
		switch name := strings.ToLower(strings.Join(match[1:], "")); {
		case slices.Contains(fields, name):
			return name, true
		case slices.Contains(essentialFields, name):
			return "", false
		}
	}
	return fields[len(fields)-1], false
}
