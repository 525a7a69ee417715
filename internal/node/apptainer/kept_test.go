package apptainer

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"gopkg.in/check.v1"
)

// tenBytes returns a cache whose every pull writes the next digit ten times.
func tenBytes(c *check.C, limit int64) Cache {
	digit := byte('0')
	return Cache{Dir: c.MkDir(), Limit: limit, Tell: func(string) {}, Pull: func(_ context.Context, file, _ string) error {
		digit++
		return os.WriteFile(file, bytes.Repeat([]byte{digit}, 10), 0o600)
	}}
}

func sources(c *check.C, cache Cache) (all []string) {
	images, err := cache.List()
	c.Assert(err, check.IsNil)
	for _, image := range images {
		all = append(all, image.Source)
	}
	return all
}

func content(file string) string {
	data, _ := os.ReadFile(file)
	return string(data)
}

func (*Suite) TestTheLeastRecentlyUsedGoFirst(c *check.C) {
	cache, ctx := tenBytes(c, 30), context.Background()
	held, _, err := cache.Hold(ctx, "held", c.MkDir())
	c.Assert(err, check.IsNil)
	for _, name := range []string{"used", "idle"} {
		_, err := cache.Get(ctx, name)
		c.Assert(err, check.IsNil)
	}
	for i, name := range []string{"held", "used", "idle"} {
		c.Assert(os.Chtimes(cache.File(name)+useSuffix, time.Time{}, time.Unix(int64(i+1), 0)), check.IsNil)
	}
	c.Check(cache.Use("used"), check.Equals, true)
	_, err = cache.Get(ctx, "new")
	c.Assert(err, check.IsNil)
	c.Check(slices.Sorted(slices.Values(sources(c, cache))), check.DeepEquals, []string{"held", "new", "used"})

	c.Assert(os.Remove(held), check.IsNil)
	cache.Limit = 5
	_, err = cache.Get(ctx, "too large")
	c.Assert(err, check.IsNil)
	c.Check(sources(c, cache), check.DeepEquals, []string{"too large"})
}

func (*Suite) TestARefreshSparesWhatIsHeld(c *check.C) {
	cache, ctx := tenBytes(c, 0), context.Background()
	held, _, err := cache.Hold(ctx, source, c.MkDir())
	c.Assert(err, check.IsNil)
	c.Assert(cache.Refresh(ctx, source), check.IsNil)
	c.Check([]string{content(held), content(cache.File(source))}, check.DeepEquals, []string{"1111111111", "2222222222"})

	cache.Pull = func(context.Context, string, string) error { return errors.New("the registry is down") }
	c.Check(cache.Refresh(ctx, source), check.ErrorMatches, "the registry is down")
	c.Check(content(cache.File(source)), check.Equals, "2222222222")
}
