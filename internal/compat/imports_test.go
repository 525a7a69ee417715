package compat

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/check.v1"
)

// helpers know nothing of the product, so any package may import them.
var helpers = []string{"internal/advice", "internal/bsubargs", "internal/capacity", "internal/gcpace", "internal/hang", "internal/hostsize", "internal/httpapi", "internal/jobenv", "internal/lazy", "internal/logformat", "internal/plainfile", "internal/private", "internal/proctree", "internal/shell", "internal/shrink", "internal/spill", "internal/terminal", "internal/timerslack", "internal/units", "internal/version"}

var adapters = []string{"lsf", "internal/arvados", "internal/kube", "internal/manage", "internal/standalone", "internal/tes", "internal/node"}

// mayImport gives each part of the product the other parts that it may import.
var mayImport = map[string][]string{
	"queue":            {},
	"internal/death":   {"queue"},
	"dispatch":         {"queue", "internal/death"},
	"config":           {},
	"internal/check":   {"dispatch", "queue"},
	"lsf":              {"dispatch", "queue", "internal/survey"},
	"internal/survey":  {},
	"internal/arvados": {"config", "dispatch", "queue"},
	"internal/kube":    {"config", "dispatch", "queue"},
	"internal/manage":  {"config", "dispatch", "queue"},
	// The queue and what runs on a node share the task's types and its files.
	"internal/standalone":       {"config", "dispatch", "queue", "internal/death", "internal/node/runner"},
	"internal/node":             {"dispatch", "queue", "internal/standalone/task", "internal/tes/document"},
	"internal/tes":              {"dispatch", "queue", "internal/standalone", "internal/node"},
	"internal/service":          append([]string{"config", "dispatch", "queue", "internal/check"}, adapters...),
	"internal/check/kubeprobes": {"dispatch", "internal/check", "internal/kube", "internal/service"},
	"internal/check/probes":     append([]string{"config", "dispatch", "queue", "internal/check", "internal/service", "internal/survey"}, adapters...),
	"internal/cli":              append([]string{"config", "dispatch", "queue", "internal/check", "internal/service"}, adapters...),
	"internal/cloud":            {"config"},
	"internal/cli/cloudcli":     {"internal/cloud", "internal/check"},
	"cmd/cloud-nodes":           {"internal/cli/cloudcli"},
	"cmd/lsf-dispatch":          {"internal/cli"},
	"cmd/kube-dispatch":         {"internal/cli"},
	"fakelsf":                   {},
	"cmd/fakelsf":               {"fakelsf"},
}

func read(c *check.C, path string) string {
	data, err := os.ReadFile(filepath.Join(repository, path))
	c.Assert(err, check.IsNil)
	return string(data)
}

func (s *Suite) TestImportsRunOneWay(c *check.C) {
	for _, source := range s.tree.sources {
		allowed, placed := helpers, within(source.name, helpers...)
		for _, part := range slices.Sorted(maps.Keys(mayImport)) { // A part within another comes later, and wins.
			if within(source.name, part) {
				allowed, placed = slices.Concat(helpers, mayImport[part], []string{part}), true
			}
		}
		if !placed {
			c.Errorf("a program links %s, which has no place in mayImport or helpers", source.name)
		}
		for _, path := range source.Imports {
			if name, ours := strings.CutPrefix(path, module); ours && !within(name, allowed...) {
				c.Errorf("%s must not import %s", source.name, name)
			}
		}
	}
}

func (s *Suite) TestTheCoreKnowsNoProtocol(c *check.C) {
	for _, name := range []string{"dispatch", "queue"} {
		for _, path := range s.tree.source(name).Imports {
			c.Check(path, check.Not(check.Matches), `net(/.*)?|os/exec|database/.*`, check.Commentf("imported by %s", name))
		}
	}
}

// The fake must not read a size as the product does, and so share a mistake.
func (s *Suite) TestFakeLSFSharesNoParser(c *check.C) {
	c.Check(slices.Contains(s.tree.source("cmd/fakelsf").Deps, module+"internal/units"), check.Equals, false)
}

func (s *Suite) TestServicesLinkNoFake(c *check.C) {
	const sdks = `github.com/aws/.*|cloud.google.com/.*` // `make demo` must not have to compile them.
	const fakes = `testing|gopkg.in/check.v1|k8s.io/client-go/.*/fake|` + module + `(fakelsf|.*test)(/.*)?`
	for program, unwanted := range map[string]string{
		"cmd/cloud-nodes": fakes, "cmd/fakelsf": sdks, "cmd/kube-dispatch": fakes + "|" + sdks, "cmd/lsf-dispatch": fakes + `|k8s.io/.*|` + sdks,
	} {
		linked := s.tree.source(program).Deps
		c.Check(linked, check.Not(check.HasLen), 0)
		for _, path := range linked {
			c.Check(path, check.Not(check.Matches), "("+unwanted+")", check.Commentf("linked by %s", program))
		}
	}
}
