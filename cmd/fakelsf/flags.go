package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

const maxHosts = 100_000

var (
	namePattern = lazy.Regexp(`^\w[\w.-]*$`)
	sizePattern = lazy.Regexp(`^(\d{1,7}(?:\.\d+)?) ?(?i:([MGT])(?:i?B)?)$`)
)

// setter stores the value of a flag, or of one key in it.
type setter = func(string) error

// parseFlags returns the cluster that args describe, and the words that follow.
func parseFlags(args []string) (fakelsf.Options, []string, error) {
	var o fakelsf.Options
	var noExec bool
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for name, set := range map[string]setter{
		"host":                 func(text string) error { return addHosts(&o, text) },
		"queue":                func(text string) error { return addQueue(&o, text) },
		"licence":              func(text string) error { return addLicence(&o, text) },
		"max-array-index":      count(&o.MaxArrayIndex, 1),
		"admin":                list(&o.Admins),
		"dialect":              choice(&o.Dialect, fakelsf.IBM, fakelsf.Volclava),
		"quirk":                quirks(&o.Quirks),
		"missing-field":        list(&o.Quirks.MissingFields),
		"latency":              duration(&o.Latency),
		"schedule-delay":       duration(&o.ScheduleDelay),
		"visibility-lag":       duration(&o.VisibilityLag),
		"kill-interval":        duration(&o.KillInterval),
		"clean-period":         duration(&o.CleanPeriod),
		"first-job-id":         count(&o.FirstJobID, 1),
		"max-job-id":           count(&o.MaxJobID, 1),
		"max-pending":          count(&o.MaxPending, 0),
		"max-pending-per-user": count(&o.MaxPendingPerUser, 0),
		"max-user-priority":    count(&o.MaxUserPriority, 0),
		"unit":                 choice(&o.Unit, "KB", "MB", "GB", "TB"),
	} {
		flags.Func(name, "", set)
	}
	flags.BoolVar(&o.PerSlotMemory, "per-slot-memory", false, "")
	flags.BoolVar(&o.NoHistory, "no-history", false, "")
	flags.BoolVar(&noExec, "no-exec", false, "")
	if err := flags.Parse(args); err != nil {
		return o, nil, err
	}
	if !noExec {
		o.Body = fakelsf.Exec
	}
	return o, flags.Args(), o.Validate()
}

func addHosts(o *fakelsf.Options, text string) error {
	var h fakelsf.Host
	var n int
	name, err := parseSpec(text, map[string]setter{
		"cpus": count(&h.CPUs, 1), "memory": size(&h.MemoryMiB), "scratch": size(&h.ScratchMiB),
		"gpus": count(&h.GPUs, 0), "resources": list(&h.Resources), "size-unknown": boolean(&h.SizeUnknown),
		"count": count(&n, 1),
	})
	if len(o.Hosts)+n > maxHosts {
		return fmt.Errorf("at most %d hosts can be simulated", maxHosts)
	}
	for i := range max(n, 1) {
		if h.Name = name; n > 0 {
			h.Name += strconv.Itoa(i + 1)
		}
		o.Hosts = append(o.Hosts, h)
	}
	return err
}

func addQueue(o *fakelsf.Options, text string) (err error) {
	var q fakelsf.Queue
	q.Name, err = parseSpec(text, map[string]setter{
		"priority": count(&q.Priority, 0), "hosts": list(&q.Hosts), "users": list(&q.Users),
		"slots": count(&q.Slots, 0), "user-slots": count(&q.UserSlots, 0), "max-cpus": count(&q.MaxCPUs, 0),
		"max-memory": size(&q.MaxMemoryMiB), "max-run-time": duration(&q.MaxRunTime),
		"closed": boolean(&q.Closed), "inactive": boolean(&q.Inactive),
	})
	o.Queues = append(o.Queues, q)
	return err
}

func addLicence(o *fakelsf.Options, text string) error {
	n := 1
	name, err := parseSpec(text, map[string]setter{"count": count(&n, 0)})
	if o.Licences == nil {
		o.Licences = map[string]int{}
	}
	o.Licences[name] = n
	return err
}

func quirks(q *fakelsf.Quirks) setter {
	return keyValues(map[string]setter{
		"busy-looks-unsuitable": boolean(&q.BusyLooksUnsuitable),
		"text-when-empty":       boolean(&q.TextWhenEmpty),
		"not-found-fails":       boolean(&q.NotFoundFails),
		"wait-lines-on-stdout":  boolean(&q.WaitLinesOnStdout),
		"unescaped-json":        boolean(&q.UnescapedJSON),
		"no-data-limit-suffix":  boolean(&q.NoDataLimitSuffix),
		"soft-memory-limit":     boolean(&q.SoftMemoryLimit),
		"children-first":        boolean(&q.ChildrenFirst),
		"refuse-root":           boolean(&q.RefuseRoot),
		"own-jobs-only":         boolean(&q.OwnJobsOnly),
		"no-user-force-kill":    boolean(&q.NoUserForceKill),
	})
}

// parseSpec reads NAME[:KEY=VALUE,...].
func parseSpec(text string, keys map[string]setter) (name string, err error) {
	name, settings, _ := strings.Cut(text, ":")
	if !namePattern().MatchString(name) {
		return "", errors.New("want NAME or NAME:KEY=VALUE,... with a name of letters, digits, dots and dashes")
	}
	return name, keyValues(keys)(settings)
}

func keyValues(keys map[string]setter) setter {
	return func(text string) error {
		for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			key, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
			if keys[key] == nil {
				return fmt.Errorf("%q is none of %s", key, strings.Join(slices.Sorted(maps.Keys(keys)), ", "))
			}
			if err := keys[key](value); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
		return nil
	}
}

func count(n *int, least int) setter {
	return func(text string) (err error) {
		if *n, err = strconv.Atoi(text); err != nil || *n < least || *n > math.MaxInt32 {
			return fmt.Errorf("want a whole number from %d to %d", least, math.MaxInt32)
		}
		return nil
	}
}

func size(mib *int64) setter {
	return func(text string) error {
		m := sizePattern().FindStringSubmatch(text)
		if m == nil {
			return errors.New("want a size with a unit, such as 512M or 16G")
		}
		n, err := strconv.ParseFloat(m[1], 64)
		*mib = int64(math.Ceil(math.Ldexp(n, 10*strings.Index("MGT", strings.ToUpper(m[2])))))
		return err
	}
}

func duration(d *time.Duration) setter {
	return func(text string) (err error) {
		if *d, err = time.ParseDuration(text); err != nil || *d < 0 {
			return errors.New("want a time with a unit, such as 20ms, 10s or 1h")
		}
		return nil
	}
}

func boolean(b *bool) setter {
	return func(text string) error {
		if *b = text == "" || text == "true"; !*b && text != "false" {
			return errors.New("want true or false")
		}
		return nil
	}
}

func list(names *[]string) setter {
	return func(text string) error {
		*names = append(*names, strings.FieldsFunc(text, func(r rune) bool { return r == '+' || r == ',' })...)
		return nil
	}
}

func choice[T ~string](value *T, choices ...T) setter {
	return func(text string) error {
		if *value = T(text); !slices.Contains(choices, *value) {
			return fmt.Errorf("want one of %v", choices)
		}
		return nil
	}
}
