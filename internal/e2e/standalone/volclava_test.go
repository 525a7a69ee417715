package standalone_test

import (
	"os"
	"regexp"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

func (s *Suite) TestRefusalOnVolclavaLeadsToAFileThatWorks(c *check.C) {
	s.startSite(c, fakelsf.Options{Dialect: fakelsf.Volclava})
	s.ok(c, "submit -- true")
	testkit.Eventually(c, "status says where to look", func() bool {
		return strings.Contains(s.sh(c, "lsf-dispatch status").stdout, "docs/lsf.md")
	})

	page, err := os.ReadFile("../../../docs/lsf.md")
	c.Assert(err, check.IsNil)
	file := regexp.MustCompile("(?s)## volclava.*?```yaml\n(.*?)```").FindSubmatch(page)
	c.Assert(file, check.NotNil)
	s.killService(c)
	s.write(c, "settings.yml", s.read("settings.yml")+string(file[1]))
	s.serve(c)
	s.ok(c, "submit --cpus 2 --memory 1G --scratch 1G --time 1h -- true")
	s.ok(c, "wait --all")
	c.Check(s.cluster.Jobs(), check.HasLen, 2)
}
