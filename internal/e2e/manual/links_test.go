package manual

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/check.v1"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors names the page's headings as GitHub does.
func (p page) anchors() (all []string) {
	seen := map[string]int{}
	for _, m := range heading.FindAllStringSubmatch(p.prose(), -1) {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor += fmt.Sprint("-", seen[anchor]-1)
		}
		all = append(all, anchor)
	}
	return all
}

// links returns the files that the page links to, and the links that lead nowhere.
func (p page) links(c *check.C) (files, broken []string) {
	for _, m := range link.FindAllStringSubmatch(span.ReplaceAllString(p.prose(), ""), -1) {
		if strings.Contains(m[1], "://") {
			continue
		}
		file, anchor, _ := strings.Cut(m[1], "#")
		target := p
		if file != "" {
			target.name = path.Join(path.Dir(p.name), file)
			if _, err := os.Stat(path.Join(repository, target.name)); err != nil {
				broken = append(broken, m[1])
				continue
			}
			files = append(files, target.name)
		}
		if file != "" && anchor != "" {
			target = readPage(c, target.name)
		}
		if anchor != "" && !slices.Contains(target.anchors(), anchor) {
			broken = append(broken, m[1])
		}
	}
	return files, broken
}

func (*Suite) TestLinksResolve(c *check.C) {
	linked := []string{"README.md"}
	for _, p := range pages(c) {
		files, broken := p.links(c)
		c.Check(broken, check.HasLen, 0, check.Commentf("in %s", p.name))
		linked = append(linked, files...)
	}
	for _, p := range pages(c) {
		c.Check(slices.Contains(linked, p.name), check.Equals, true, check.Commentf("nothing links to %s", p.name))
	}
}

func (*Suite) TestBrokenLinksAreFound(c *check.C) {
	_, broken := page{"docs/x.md", "# The `a-b` flag\n# Same\n# Same\n```sh\n# Comment\n```\n" +
		"[1](#the-a-b-flag) [2](#same-1) [3](../LICENSE) [4](../README.md#lsf-dispatch) `[5](code)`\n" +
		"[6](#comment) [`7`](LICENSE) ![8](../README.md#nothing)"}.links(c)
	c.Check(broken, check.DeepEquals, []string{"#comment", "LICENSE", "../README.md#nothing"})
}
