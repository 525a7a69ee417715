package textfile

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func texts(r io.Reader) (all []string, err error) {
	reader := NewReader(r)
	for line, ok := reader.Next(); ok; line, ok = reader.Next() {
		all = append(all, line.Text)
	}
	return all, reader.Err()
}

func (*Suite) TestLinesDoNotDependOnHowTheyWereSaved(c *check.C) {
	const clean = "é\n\n b\n"
	utf16, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	c.Assert(err, check.IsNil)
	for _, text := range []string{clean, utf16, bom + "é\r\n\r\n" + bom + " b", "é\r\r b\r", "é\r\r\n\r\r\n b\r\r\n", "é\r\r b\n", "é\n\n b" + ctrlZ} {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			got, err := texts(r)
			c.Check(err, check.IsNil)
			c.Check(got, check.DeepEquals, []string{"é", "", " b"}, check.Commentf("%q", text))
		}
	}
}

// endless repeats its text without end.
type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func (*Suite) TestLimits(c *check.C) {
	longest := strings.Repeat("x", MaxLine)
	got, err := texts(strings.NewReader(longest + longestEnd))
	c.Check(err, check.IsNil)
	c.Check(got, check.HasLen, 1)
	for _, r := range []io.Reader{strings.NewReader(longest + "x\n"), endless(longest)} {
		_, err = texts(io.MultiReader(strings.NewReader("a\n"), r))
		c.Check(err, check.ErrorMatches, "line 2: longer than 1048576 bytes")
	}

	reader := NewReader(strings.NewReader("a\nb\n"))
	reader.bytes = MaxBytes - 2
	reader.Next()
	c.Check(reader.Err(), check.IsNil)
	reader.Next()
	c.Check(reader.Err(), check.ErrorMatches, "larger than 512 MiB; split it")
}

func (*Suite) TestWhatIsNotText(c *check.C) {
	for text, want := range map[string]string{
		"a\nb\x00":                      "line 2: a NUL byte.*",
		"\xff\xfea\x00\n\x00b":          "line 2: the file starts as UTF-16.*",
		"\xff\xfea\x00\x00\xd8b\x00":    "line 1: the file starts as UTF-16.*",
		"\xff\xfe\x00\x00a\x00\x00\x00": "line 1: a NUL byte.*",
	} {
		_, err := texts(strings.NewReader(text))
		c.Check(err, check.ErrorMatches, want)
	}
	for _, start := range []string{"", "a\nb"} {
		_, err := texts(io.MultiReader(strings.NewReader(start), iotest.ErrReader(errors.New("disk failed"))))
		c.Check(err, check.ErrorMatches, "disk failed")
	}
}
