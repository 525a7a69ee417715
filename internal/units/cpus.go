package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// A fraction has three decimals only if it is less than one, since 1.500 may be
// fifteen hundred. Kubernetes writes thousandths with an m.
var cpuFraction = lazy.Regexp(`^(?:\d{0,7}\.\d\d?|0?\.\d{3}|\d{1,9}m)$`)

// ParseCPUs reads a number of CPUs, such as 0.5 or 500m, in thousandths. What is
// written as no fraction is left to whole.
func ParseCPUs(text string, whole func(string) (int, error)) (milli int, err error) {
	if !cpuFraction().MatchString(text) {
		n, err := whole(text)
		if err != nil || n > math.MaxInt32 || n < math.MinInt32 {
			return 0, fmt.Errorf("%.40q is not a whole number, or a fraction such as 0.5", text)
		}
		return 1000 * n, nil
	}
	if digits, ok := strings.CutSuffix(text, "m"); ok {
		return strconv.Atoi(digits)
	}
	n, err := strconv.ParseFloat(text, 64)
	return int(math.Round(1000 * n)), err
}
