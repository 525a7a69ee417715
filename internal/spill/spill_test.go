package spill

import (
	"bytes"
	"io"
	"os"
	"slices"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestAnySizeComesBackAndLeavesNoFile(c *check.C) {
	for _, size := range []int{0, 1, inMemory, inMemory + 1, 3 * inMemory} {
		want := bytes.Repeat([]byte("1234567"), size)[:size]
		b := Buffer{Dir: c.MkDir()}
		for part := range slices.Chunk(want, 1000) {
			_, err := b.Write(part)
			c.Assert(err, check.IsNil)
		}
		for range 2 {
			contents, err := b.Contents()
			c.Assert(err, check.IsNil)
			got, err := io.ReadAll(contents)
			c.Check([]any{bytes.Equal(got, want), err}, check.DeepEquals, []any{true, nil})
		}
		files, _ := os.ReadDir(b.Dir)
		c.Check(files, check.HasLen, 0)
		c.Check(len(b.memory) <= inMemory, check.Equals, true)
		b.Close()
	}
}

func (*Suite) TestOnlyMuchNeedsTheDirectory(c *check.C) {
	b := Buffer{Dir: c.MkDir() + "/absent"}
	_, err := b.Write(make([]byte, inMemory))
	c.Check(err, check.IsNil)
	_, err = b.Write([]byte("x"))
	c.Check(err, check.ErrorMatches, "cannot write a temporary file: .*/absent/.*")
}
