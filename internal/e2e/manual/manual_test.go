// Package manual checks that what the Markdown pages show is true: their links,
// commands and settings, and the examples that no other package runs.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

const repository = "../../.."

func TestMain(m *testing.M) { binaries.Main(m, "lsf-dispatch", "fakelsf") }

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

var (
	fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	span  = regexp.MustCompile("`([^`]+)`")
)

// A page is a Markdown file. Its name starts at the repository's root.
type page struct{ name, text string }

func read(c *check.C, name string) string {
	data, err := os.ReadFile(filepath.Join(repository, name))
	c.Assert(err, check.IsNil)
	return string(data)
}

func readPage(c *check.C, name string) page { return page{name, read(c, name)} }

// glob returns names that start at the repository's root.
func glob(c *check.C, patterns ...string) (names []string) {
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join(repository, pattern))
		c.Assert(err, check.IsNil)
		c.Assert(paths, check.Not(check.HasLen), 0)
		for _, path := range paths {
			names = append(names, strings.TrimPrefix(path, repository+"/"))
		}
	}
	return names
}

func pages(c *check.C) (all []page) {
	for _, name := range glob(c, "*.md", "docs/*.md") {
		all = append(all, readPage(c, name))
	}
	return all
}

// blocks returns the code blocks in one language.
func (p page) blocks(language string) (all []string) {
	for _, m := range fence.FindAllStringSubmatch(p.text, -1) {
		if m[1] == language {
			all = append(all, m[2])
		}
	}
	return all
}

// prose returns the page without its code blocks.
func (p page) prose() string { return fence.ReplaceAllString(p.text, "") }
