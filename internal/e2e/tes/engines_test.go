//go:build tes

package tes_test

import (
	"fmt"
	"path/filepath"

	"gopkg.in/check.v1"
)

func (s *RealSuite) TestPyTES(c *check.C) {
	s.begin(c, "")
	c.Check(s.sh(c, fmt.Sprintf("python3 %s %s %s %s %s", absolute(c, "testdata/client.py"), s.url, token, s.image, s.data)), check.Matches, "(?s).*\nok\n")
}

// beginWithHostPython is for engines that run themselves in each task. It lends
// them py-tes, and returns an empty image that gets the host's /usr bound.
func (s *RealSuite) beginWithHostPython(c *check.C, settings string) (image string) {
	s.begin(c, settings, "--bind=/usr")
	client, err := filepath.Glob(s.tools + "/lib/python3*/site-packages/tes")
	c.Assert(err, check.IsNil)
	s.env = append(s.env, "PYTHONPATH="+s.home+"/modules")
	s.sh(c, fmt.Sprintf(`set -e
		mkdir modules && ln -s %s modules/tes
		cd %s && mkdir -p image/usr image/sbin image/etc
		ln -s usr/bin usr/lib usr/lib64 image && ln -s /usr/bin/python3 image/sbin/python
		cp /etc/passwd /etc/group image/etc && apptainer --silent build image.sif image`, client[0], s.data))
	return s.data + "/image.sif"
}

// orShowTasks ends a command, so that its failure shows what the tasks said.
const orShowTasks = ` || { cat "$HOME"/.local/state/*/shared/*/tasks/*/*/*.stderr; exit 1; }`

func (s *RealSuite) TestSnakemake(c *check.C) {
	image := s.beginWithHostPython(c, "")
	s.sh(c, fmt.Sprintf(`set -e
		mkdir %s/flow && cd %[1]s/flow && cp %s . && echo one >a.txt && echo two >b.txt
		TES_TOKEN=%s /usr/bin/snakemake --jobs 2 --tes %s --container-image %s`+orShowTasks,
		s.data, absolute(c, "testdata/Snakefile"), token, s.url, image))
	c.Check(read(s.data, "flow/out/all.txt"), check.Equals, "ONE\nTWO\n")
	c.Check(s.cluster.Jobs(), check.HasLen, 3)
}

// With its zone given, Toil does not ask a cloud's metadata service for it.
func (s *RealSuite) TestToil(c *check.C) {
	image := s.beginWithHostPython(c, "WritableDirectories: [DATA/toil]")
	c.Check(s.sh(c, fmt.Sprintf(`set -e
		mkdir %s/toil flow && cd flow && cp %s .
		TOIL_AWS_ZONE=us-east-1a TOIL_APPLIANCE_SELF=%s /usr/bin/python3 squares.py file:%[1]s/toil/store \
			--batchSystem tes --tesEndpoint %[4]s --tesBearerToken %s --setEnv TOIL_AWS_ZONE --retryCount 0 \
			--defaultMemory 1G --defaultDisk 10M --disableCaching`+orShowTasks,
		s.data, absolute(c, "testdata/squares.py"), image, s.url, token)), check.Matches, "(?s).*squares: 4 9\n.*")
	c.Check(len(s.cluster.Jobs()) >= 3, check.Equals, true)
}

func (s *RealSuite) TestSprocket(c *check.C) {
	s.begin(c, "")
	write(c, s.home, "heading", "square")
	write(c, s.home, "sprocket.toml", fmt.Sprintf(`
[run.backends.default]
type = "tes"
url = "%s/ga4gh/tes/v1/"
insecure = true
interval = 1
inputs = "file://%s/inputs/"
outputs = "file://%[2]s/outputs/"
auth = { type = "bearer", token = %q }
`, s.url, s.data, token))
	c.Check(s.sh(c, fmt.Sprintf("mkdir -p %s/inputs/file %[1]s/inputs/directory && sprocket run %s squares.image=%s squares.heading=heading"+orShowTasks,
		s.data, absolute(c, "testdata/sprocket.wdl"), s.image)), check.Matches, `(?s).*"square 4,square 9".*`)
}
