// Package units reads sizes and times as LSF's users mean them, and writes
// them for people. Sizes are binary however they are spelt: 8G, 8gb and 8 GiB
// are the same. A bare number other than 0 is refused, because its unit differs
// from site to site.
package units

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// Sizes, in bytes.
const (
	KiB int64 = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB
)

const (
	day = 24 * time.Hour
	// maxText bounds what is parsed, and what an error repeats.
	maxText = 64
)

var (
	amount = lazy.Regexp(`^(\d+(?:\.\d*)?|\.\d+)\s*([a-z]*)\s*`)
	clock  = lazy.Regexp(`^(\d+):([0-5]?\d)(?::([0-5]?\d))?$`)

	sizeUnits = spellings(map[string]int64{
		"b byte bytes": 1, "k kb ki kib": KiB, "m mb mi mib": MiB,
		"g gb gi gib": GiB, "t tb ti tib": TiB, "p pb pi pib": PiB,
	})
	timeUnits = spellings(map[string]time.Duration{
		"ms": time.Millisecond, "s sec secs second seconds": time.Second,
		"m min mins minute minutes": time.Minute, "h hr hrs hour hours": time.Hour,
		"d day days": day, "w week weeks": 7 * day,
	})

	errSyntax   = errors.New("syntax")
	errTooLarge = errors.New("too large")
)

func spellings[T ~int64](groups map[string]T) map[string]int64 {
	all := map[string]int64{}
	for group, unit := range groups {
		for word := range strings.FieldsSeq(group) {
			all[word] = int64(unit)
		}
	}
	return all
}

// ParseSize returns the bytes in a size such as 512M, 8gb or 1.5 TiB.
func ParseSize(text string) (int64, error) {
	n, err := sum(text, sizeUnits, 1)
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, errTooLarge):
		return 0, fmt.Errorf("the size %.*q is too large", maxText, text)
	case isBare(text):
		return 0, fmt.Errorf("the size %[1]s needs a unit: say %[1]sM, %[1]sG or %[1]sT", strings.TrimSpace(text))
	}
	return 0, fmt.Errorf("%.*q is not a size: say 512M, 8G or 1.5T", maxText, text)
}

// ParseDuration returns the time in 90m, 1h30m, 2 days, LSF's 1:30 (hours and
// minutes) or 1:30:00.
func ParseDuration(text string) (time.Duration, error) {
	spelt := text
	if m := clock().FindStringSubmatch(strings.TrimSpace(text)); m != nil {
		spelt = m[1] + "h" + m[2] + "m0" + m[3] + "s"
	}
	n, err := sum(spelt, timeUnits, len(timeUnits))
	switch {
	case err == nil:
		return time.Duration(n), nil
	case errors.Is(err, errTooLarge):
		return 0, fmt.Errorf("the time %.*q is too large", maxText, text)
	case isBare(text):
		return 0, fmt.Errorf("the time %[1]s needs a unit: say %[1]sm, %[1]sh or %[1]sd, or hours:minutes as in 1:30", strings.TrimSpace(text))
	}
	return 0, fmt.Errorf("%.*q is not a time: say 90m, 1h30m, 2d, or hours:minutes as in 1:30", maxText, text)
}

func isBare(text string) bool {
	m := amount().FindStringSubmatch(strings.TrimSpace(text))
	return m != nil && len(text) <= maxText && m[1] == strings.TrimSpace(text)
}

// sum adds up at most terms pairs of a number and a unit, rounding up.
func sum(text string, units map[string]int64, terms int) (int64, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	if rest == "0" {
		return 0, nil
	}
	if rest == "" || len(rest) > maxText {
		return 0, errSyntax
	}
	total := new(big.Rat)
	for ; rest != ""; terms-- {
		m := amount().FindStringSubmatch(rest)
		if m == nil || terms == 0 || units[m[2]] == 0 {
			return 0, errSyntax
		}
		n, ok := new(big.Rat).SetString(m[1])
		if !ok {
			return 0, errSyntax
		}
		total.Add(total, n.Mul(n, big.NewRat(units[m[2]], 1)))
		rest = rest[len(m[0]):]
	}
	whole := new(big.Int).Quo(total.Num(), total.Denom())
	if !total.IsInt() {
		whole.Add(whole, big.NewInt(1))
	}
	if !whole.IsInt64() {
		return 0, errTooLarge
	}
	return whole.Int64(), nil
}

// FormatSize writes bytes to a tenth of the largest unit that fits: 8 GiB, 1.5 TiB.
func FormatSize(bytes int64) string {
	n, names := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	for n >= 1023.95 && len(names) > 1 {
		n, names = n/1024, names[1:]
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") + " " + names[0]
}

// FormatDuration writes a time in its two largest units, rounding down: 45s,
// 1h30m, 2d. A negative time, as between two hosts' clocks, is 0s.
func FormatDuration(d time.Duration) string {
	switch {
	case d >= day:
		return pair(d/day, "d", d%day/time.Hour, "h")
	case d >= time.Hour:
		return pair(d/time.Hour, "h", d%time.Hour/time.Minute, "m")
	case d >= time.Minute:
		return pair(d/time.Minute, "m", d%time.Minute/time.Second, "s")
	case d < time.Second && d >= time.Millisecond:
		return fmt.Sprintf("%dms", d/time.Millisecond)
	}
	return fmt.Sprintf("%ds", max(d, 0)/time.Second)
}

func pair(major time.Duration, majorUnit string, minor time.Duration, minorUnit string) string {
	if minor == 0 {
		return fmt.Sprintf("%d%s", major, majorUnit)
	}
	return fmt.Sprintf("%d%s%d%s", major, majorUnit, minor, minorUnit)
}
