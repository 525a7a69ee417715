package cloud

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/check.v1"
)

const goodSettings = `Name: lab
EC2: {Region: eu-west-1}
LSF: {}
Dispatcher: {URL: "http://localhost:9009", Token: secret}
Pools:
  main:
    Types:
      m7i.large: {CPUs: 2, Memory: 7G, Price: 0.11}
    Zones: [a]
    MaxNodes: 4
    Machine: {Image: ami-1, UserData: node.sh}
`

func loadFiles(c *check.C, settings, script string) (*Settings, error) {
	dir := c.MkDir()
	c.Assert(os.WriteFile(filepath.Join(dir, "node.sh"), []byte(script), 0o600), check.IsNil)
	c.Assert(os.WriteFile(filepath.Join(dir, "cloud.yml"), []byte(settings), 0o600), check.IsNil)
	return LoadSettings(filepath.Join(dir, "cloud.yml"))
}

func (*Suite) TestBadSettingsNameTheKeyAndTheFix(c *check.C) {
	for _, row := range [][3]string{
		{"Name: lab", "Name: My Lab", `:1: Name: "My Lab" cannot name a cluster; use up to 20 .*`},
		{"LSF: {}", "LSF:", `:1: LSF: exactly one cluster is needed; .*"LSF: {}" takes the defaults`},
		{"LSF: {}", "LSF: {}\nGCE: {Project: p}", `:2: EC2: exactly one cloud is needed; .*`},
		{"MaxNodes: 4", "MaxNode: 4", `:10: Pools.main.MaxNode: unknown key; did you mean MaxNodes\?`},
		{"MaxNodes: 4", "MaxNodes: 4\n    Image: x", `.* did you mean .*Pools.NAME.Machine.Image.*`},
		{"MaxNodes: 4", "MinNodes: 1", `.* Pools.main.MaxNodes: must be from 1 to 10000; .*`},
		{"MaxNodes: 4", "MaxNodes: 4\n    MinNodes: 5", `:11: Pools.main.MinNodes: is more than MaxNodes; write 4 or less`},
		{"Memory: 7G", "Memory: 7", `:8: Pools.main.Types.m7i.large.Memory: .*`},
		{", Price: 0.11", "", `.*m7i.large.Price: is missing or out of range; .*`},
		{"Zones: [a]", "Zones: [a]\n    Markets: [spot]", `.*m7i.large.SpotPrice: is missing .*`},
		{"Zones: [a]", "Zones: [a]\n    Markets: [cheap]", `:10: Pools.main.Markets\[0\]: unknown value "cheap"; use on-demand or spot`},
		{"  main:", "  leader:", `.*"leader" cannot name a pool; .*`},
		{"Pools:", "Pools:\n  other:", `.*Pools.other.Types: there is no instance type; .*`},
		{"LSF: {}", "LSF: {}\nLimits: {PricePerHour: 0.1}", `:4: Limits.PricePerHour: leaves no room for pool main; write 0.11 or more`},
		{"LSF: {}", "LSF: {}\nIdleTime: 1s", `:4: IdleTime: 1s is less than the poll interval; .*`},
		{"http://localhost", "localhost", `:4: Dispatcher.URL: .* is no URL; .*`},
		{"node.sh", "none.sh", `:11: Pools.main.Machine.UserData: open .*none.sh: no such file or directory; .*`},
		{"Image: ami-1", "Image: ami-1, Tags: {cloud-nodes-cluster: x}", `.*tags that begin with cloud-nodes- are set for you; .*`},
	} {
		_, err := loadFiles(c, strings.Replace(goodSettings, row[0], row[1], 1), "")
		c.Check(err, check.ErrorMatches, ".*cloud.yml"+row[2])
	}
	_, err := loadFiles(c, goodSettings, "{{if .Spot}}{{.Nonsense}}{{end}}")
	c.Check(err, check.ErrorMatches, `.*UserData: .*node.sh:1.*can't evaluate field Nonsense.*`)
}

func (*Suite) TestUserData(c *check.C) {
	count := filepath.Join(c.MkDir(), "count")
	settings := goodSettings + `JoinDetails: [sh, -c, "echo >>$0; echo \"it's $(wc -l <$0)\"", ` + count + "]\n"
	s, err := loadFiles(c, strings.ReplaceAll("\ufeff"+settings, "\n", "\r\n"), "\ufeff#!/bin/sh\r\njoin {{.Pool}} {{quote .JoinDetails}} {{.JoinSeconds}}\r\n")
	c.Assert(err, check.IsNil)
	for _, launch := range []string{"1", "2"} {
		r, err := s.NewRequest(context.Background(), Marks{Pool: "main"}, Market{}, 1)
		c.Check(err, check.IsNil)
		c.Check(r.UserData, check.Equals, `#!/bin/sh`+"\n"+`join main 'it'\''s `+launch+"' 450\n")
	}

	s.JoinDetails = []string{"sh", "-c", "echo hunter2; echo hunter2 >&2; exit 3"}
	_, err = s.NewRequest(context.Background(), Marks{Pool: "main"}, Market{}, 1)
	c.Check(err, check.ErrorMatches, `.*JoinDetails: sh failed: exit status 3; run it by hand .*`)
	c.Check(err, check.Not(check.ErrorMatches), `(?s).*hunter2.*`)
}

func (*Suite) TestACloudsErrorDoesNotQuoteTheJoinDetails(c *check.C) {
	r := Request{joinDetails: "abcdef.0123456789abcdef"}
	hidden := r.HideSecret(&Refusal{Class: Rejected, Text: "Invalid value 'join abcdef.0123"})
	c.Check(hidden, check.DeepEquals, &Refusal{Class: Rejected, Text: "Invalid value 'join ... (the rest quotes the join details)"})
	c.Check(r.HideSecret(context.Canceled), check.Equals, context.Canceled)
}
