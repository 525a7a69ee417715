package units

import (
	"math"
	"strconv"
	"testing"
	"time"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestSizes(c *check.C) {
	for text, want := range map[string]int64{
		"8G": 8 * GiB, "8gb": 8 * GiB, "8 GiB": 8 * GiB, " 8Gi ": 8 * GiB, "008G": 8 * GiB,
		"1.5T": 1536 * GiB, ".5g": 512 * MiB, "500M": 500 * MiB, "0.1K": 103, "7 bytes": 7, "0": 0,
		"9223372036854775807b": math.MaxInt64,
	} {
		got, err := ParseSize(text)
		c.Check(err, check.IsNil)
		c.Check(got, check.Equals, want, check.Commentf("%q", text))
	}
	for text, want := range map[string]string{
		"8000":  "the size 8000 needs a unit: say 8000M, 8000G or 8000T",
		"8192P": ".* too large", "": ".* not a size.*", "-1G": ".* not a size.*", "1,5G": ".* not a size.*",
		"1e3G": ".* not a size.*", "1G2M": ".* not a size.*", "8X": `"8X" is not a size: say 512M, 8G or 1.5T`,
	} {
		_, err := ParseSize(text)
		c.Check(err, check.ErrorMatches, want)
	}
}

func (*Suite) TestDurations(c *check.C) {
	for text, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "1:30": 90 * time.Minute, "01:30:00": 90 * time.Minute, "1.5h": 90 * time.Minute,
		"1h30m": 90 * time.Minute, "1 hour 30 min": 90 * time.Minute, "0:08": 8 * time.Minute,
		"0:00:09": 9 * time.Second, "2D": 2 * day, "168:00": 7 * day, "250ms": time.Second / 4, "0": 0,
	} {
		got, err := ParseDuration(text)
		c.Check(err, check.IsNil)
		c.Check(got, check.Equals, want, check.Commentf("%q", text))
	}
	for text, want := range map[string]string{
		"90":      "the time 90 needs a unit: say 90m, 90h or 90d, or hours:minutes as in 1:30",
		"999999d": ".* too large", "9999999:00": ".* too large", "1:75": ".* not a time.*",
		"1h30": ".* not a time.*", "-5m": ".* not a time.*", "": ".* not a time.*",
	} {
		_, err := ParseDuration(text)
		c.Check(err, check.ErrorMatches, want)
	}
}

func (*Suite) TestFormatting(c *check.C) {
	for n, want := range map[int64]string{0: "0 B", 1023: "1023 B", 8 * GiB: "8 GiB", 1536 * MiB: "1.5 GiB", GiB - 1: "1 GiB"} {
		c.Check(FormatSize(n), check.Equals, want)
	}
	for d, want := range map[time.Duration]string{
		-time.Hour: "0s", 0: "0s", time.Second / 4: "250ms", 45 * time.Second: "45s", 61 * time.Second: "1m1s",
		90*time.Minute + time.Second: "1h30m", 2 * day: "2d", 51 * time.Hour: "2d3h",
	} {
		c.Check(FormatDuration(d), check.Equals, want)
	}
}

// FuzzParse checks that whatever is accepted reads back, as written for
// people, to within the rounding.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"8G", "1.5 TiB", "1:30", "1h30m", "90", "5.m"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := ParseSize(text); err == nil && n < math.MaxInt64/2 {
			back, err := ParseSize(FormatSize(n))
			if n < 0 || err != nil || math.Abs(float64(back-n)) > float64(n)/19 {
				t.Errorf("size %q is %d, and reads back as %d, %v", text, n, back, err)
			}
		}
		if d, err := ParseDuration(text); err == nil {
			back, err := ParseDuration(FormatDuration(d))
			if err != nil || back > d || d-back > max(d/2, time.Millisecond) {
				t.Errorf("time %q is %v, and reads back as %v, %v", text, d, back, err)
			}
		}
	})
}

func (*Suite) TestCPUs(c *check.C) {
	for text, want := range map[string]int{"4": 4000, "0": 0, "0.5": 500, ".25": 250, "2.0": 2000, "1.15": 1150, "0.001": 1, "500m": 500} {
		got, err := ParseCPUs(text, strconv.Atoi)
		c.Check([]any{got, err}, check.DeepEquals, []any{want, nil}, check.Commentf(text))
	}
	for _, text := range []string{"", "1.500", "0.0001", "0,5", "-0.5", "500M", "0.5m", "NaN", "9223372036854775807"} {
		_, err := ParseCPUs(text, strconv.Atoi)
		c.Check(err, check.ErrorMatches, ".* is not a whole number, or a fraction such as 0.5", check.Commentf(text))
	}
}
