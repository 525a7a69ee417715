package commands

import (
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/check.v1"
)

func (s *Suite) TestPackedTasksThatWouldShareAFile(c *check.C) {
	const (
		refused, noted, fine = "refused", "noted", "fine"
		array, sheet, two    = "#BSUB -J q[1-20]\n", "s\na\nb\n", "a\nb\n"
	)
	dir := c.MkDir()
	s.cfg.Cluster = nil
	for _, t := range []struct {
		flag, text, args string
		byDefault        bool
		want             string
	}{
		{"--script", array + "#BSUB -oo oo/%J.out\na", "--workers 1", false, refused},
		{"--script", array + "#BSUB -eo %J.err\na", "--pack", false, refused},
		{"--script", array + "#BSUB -o %J.out\na", "--pack", false, noted},
		{"--script", array + "#BSUB -oo %J.%I\na", "--pack", false, fine},
		{"--script", array + "#BSUB -oo %J.%%I\na", "--pack", false, refused},
		{"--script", array + "#BSUB -oo logs/\na", "--pack", false, fine},
		{"--script", array + "#BSUB -oo %J\na", "", false, fine},
		{"--script", "#BSUB -oo %J -eo %J\na", "--pack", false, fine},
		{"--each", sheet, "--workers 2 -o ow/%J.out --overwrite -- a {s}", false, refused},
		{"--each", sheet, "--pack -o %J.%I --overwrite -- a {s}", false, refused},
		{"--each", sheet, "--pack -o %J.{s} --overwrite -- a", false, fine},
		{"--each", sheet, "--pack -o %J --dir {s} --overwrite -- a", false, fine},
		{"--file", two, "--pack -o logs/ --overwrite", false, refused},
		{"--file", two, "--pack -o " + dir + " --overwrite", false, refused},
		{"--file", two, "--pack -o %%J --overwrite", false, fine},
		{"--file", two, "--pack --supervisor -o %J --overwrite", false, fine},
		{"--file", two, "-o %J --overwrite", true, refused},
		{"--file", two, "--pack=false -o %J --overwrite", true, fine},
		{"--file", `{"command": "a", "pack": true, "overwrite": true}` + "\n" + `{"command": "b", "pack": true}`, "-o %J", false, refused},
		{"--file", `{"command": "a", "pack": false}` + "\n" + `{"command": "b"}`, "--workers 2 -o %J --overwrite", false, fine},
	} {
		s.cfg.Standalone.Pack = t.byDefault
		file := filepath.Join(dir, "input")
		c.Assert(os.WriteFile(file, []byte(t.text), 0o600), check.IsNil)
		out, err := s.run(append([]string{"submit", "--dry-run", t.flag, file}, strings.Fields(t.args)...)...)
		got := fine
		if err != nil {
			got = refused
			c.Check(err, check.ErrorMatches, `(?s)nothing was queued.*overwrite.*%I.*\{column\}.*--pack=false.*`)
		} else if strings.Count(out, "Note: packed tasks") == 1 {
			got = noted
		}
		c.Check(got, check.Equals, t.want, check.Commentf("%+v", t))
	}
}
