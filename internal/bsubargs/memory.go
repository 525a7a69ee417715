package bsubargs

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

var (
	leadingNumber = lazy.Regexp(`^()(\d+(?:\.\d+)?)`)
	memoryTerm    = lazy.Regexp(`\b((?:max)?mem\s*(?:>=|>|=)\s*)(\d+(?:\.\d+)?)`)
	sizeWithUnit  = lazy.Regexp(`^(\d{1,15}(?:\.\d+)?)\s*(?i:([KMGTPE])B?)?!?$`)
)

// ScaleMemory multiplies the memory that options limit, select and reserve. It
// needs to know neither the site's unit nor what the site counts per slot.
func ScaleMemory(options []Option, factor float64) []Option {
	scaled := slices.Clone(options)
	for i, o := range scaled {
		amounts := map[string]*regexp.Regexp{"-M": leadingNumber(), "-R": memoryTerm()}[o.Name]
		if amounts == nil {
			continue
		}
		scaled[i].Value = amounts.ReplaceAllStringFunc(o.Value, func(term string) string {
			match := amounts.FindStringSubmatch(term)
			n, _ := strconv.ParseFloat(match[2], 64) // The pattern admits only numbers.
			return match[1] + strconv.FormatFloat(math.Ceil(n*factor), 'f', 0, 64)
		})
	}
	return scaled
}

// WithoutMemory returns options that neither limit nor reserve memory.
func WithoutMemory(options []Option) []Option { return WithoutUsage(Without(options, "-M"), "mem") }

// UnitBytes returns the size of a unit such as MB or g, or 0 if it is none.
func UnitBytes(unit string) int64 {
	unit = strings.TrimSuffix(strings.ToUpper(unit), "B")
	if power := strings.Index("KMGTPE", unit); len(unit) == 1 && power >= 0 {
		return 1 << (10 * (power + 1))
	}
	return 0
}

// LimitBytes reads the value of -M, and calls siteUnit if that is a bare number.
// It returns 0 if the value or the site's unit is not understood.
func LimitBytes(value string, siteUnit func() int64) int64 {
	match := sizeWithUnit().FindStringSubmatch(value)
	if match == nil {
		return 0
	}
	unit := UnitBytes(match[2])
	if unit == 0 {
		unit = siteUnit()
	}
	n, _ := strconv.ParseFloat(match[1], 64) // The pattern admits only numbers.
	return int64(min(math.Ceil(n*float64(unit)), 1<<62))
}
