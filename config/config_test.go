package config

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"gopkg.in/check.v1"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func mustParse(c *check.C, file string) *Config {
	cfg, err := Parse("f.yml", []byte(file))
	c.Assert(err, check.IsNil, check.Commentf("%s", file))
	return cfg
}

func parseError(file string) error {
	_, err := Parse("f.yml", []byte(file))
	return err
}

func readText(c *check.C, path string) string {
	data, err := os.ReadFile(path)
	c.Assert(err, check.IsNil)
	return string(data)
}

func withoutPlaces(cfg *Config) *Config {
	cfg.places = nil
	return cfg
}

func (*Suite) TestOurFile(c *check.C) {
	rootT.Setenv("HOME", "/home/u")
	cfg, err := Parse("/etc/site/f.yml", []byte(readText(c, "testdata/standalone.yml")))
	c.Assert(err, check.IsNil)
	yes := true
	c.Check(withoutPlaces(cfg), check.DeepEquals, &Config{
		PollInterval: 5 * time.Second,
		StateDir:     "/home/u/queue",
		Log:          Log{"debug", "text"},
		Management:   Management{Listen: "127.0.0.1:9009", Token: "0123456789", TLS: TLS{"/etc/site/tls.crt", "/etc/tls.key"}},
		LSF: LSF{
			ExtraBsubArguments: []string{"-P", "0042", "-app", "no"},
			MemoryPerSlot:      "no",
			Routes: []Route{
				{MinMemory: 256 << 30, BsubArguments: []string{"-q", "bigmem"}},
				{Preemptible: &yes, MaxRunTime: 90 * time.Minute, BsubArguments: []string{"-q", "spot"}},
			},
		},
		Limits: Limits{PendingJobs: 10000, SubmitsPerSecond: 2.5, PendingTime: 48 * time.Hour},
		Hosts:  map[string]Host{"small": {CPUs: 32, Memory: 128 << 30}, "gpu": {CPUs: 64, Memory: 128 << 30, GPUs: 4}},
		Standalone: Standalone{
			MaxRetryMemory: 256 << 30, MaxRetryRunTime: 7 * 24 * time.Hour, OnDoneTimeout: 5 * time.Minute,
			Apptainer: Apptainer{CacheSize: 200 << 30, PullMemory: 4 << 30},
			TES:       TES{AllowedDirectories: []string{"/data"}},
		},
		Kubernetes: Kubernetes{JobTemplate: json.RawMessage(`{"metadata":{"labels":{"a":"1"}},"spec":{"backoffLimit":0,"suspend":true}}`)},
	})
}

func (*Suite) TestFilesAsPeopleSaveThem(c *check.C) {
	for _, path := range []string{"testdata/standalone.yml", "testdata/config-3.2.yml"} {
		clean := readText(c, path)
		read := func(file string) *Config {
			cfg := withoutPlaces(mustParse(c, file))
			if cfg.Cluster != nil {
				cfg.Cluster.SHA256 = ""
			}
			return cfg
		}
		wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
		c.Assert(err, check.IsNil)
		for name, saved := range map[string]string{
			"BOM":              "\ufeff" + clean,
			"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
			"UTF-16":           string(wide),
			"document marks":   "---\n" + clean + "---\n",
			"no final newline": strings.TrimSpace(clean),
		} {
			c.Check(read(saved), check.DeepEquals, read(clean), check.Commentf("%s with %s", path, name))
		}
	}
	for _, empty := range []string{"", "# nothing yet\n", "---\n", "Limits:\n"} {
		c.Check(withoutPlaces(mustParse(c, empty)), check.DeepEquals, withoutPlaces(Default()))
	}
}

func (*Suite) TestOnlyTheBuiltInQueueBoundsPendingJobsByDefault(c *check.C) {
	for file, want := range map[string]int{
		"":                                 2000,
		"Limits: {Jobs: 5}":                2000,
		"Limits: {PendingJobs: 0}":         0,
		"Arvados: testdata/config-3.2.yml": 0,
		"Arvados: testdata/config-3.2.yml\nLimits: {PendingJobs: 2000}": 2000,
	} {
		c.Check(mustParse(c, file).Limits.PendingJobs, check.Equals, want, check.Commentf("%q", file))
	}
}

func (*Suite) TestOursOverArvados(c *check.C) {
	cfg, err := Parse("testdata/f.yml", []byte("Arvados: config-2.7.yml\nLog: {Level: debug}\nLSF:\n  SudoUser: ''\n  BsubGPUArguments: []"))
	c.Assert(err, check.IsNil)
	c.Check(cfg.Cluster.ID, check.Equals, "hpc27")
	c.Check(cfg.Cluster.ModTime.IsZero(), check.Equals, false)
	c.Check(cfg.PollInterval, check.Equals, 15*time.Second)
	c.Check(cfg.Log, check.Equals, Log{"debug", "text"})
	c.Check(cfg.LSF.SudoUser, check.Equals, "")
	c.Check(cfg.LSF.BsubGPUArguments, check.HasLen, 0)
	for key, want := range map[string]string{
		"LSF.SudoUser":            `testdata/f.yml:4: LSF.SudoUser`,
		"LSF.Routes[2]":           `testdata/f.yml:3: LSF.Routes\[2\]`,
		"Limits.Jobs":             `testdata/f.yml: Limits.Jobs`,
		"LSF.BsubArguments[7]":    `/.*/config-2.7.yml:104: Containers.LSF.BsubArgumentsList\[7\]`,
		"Cluster.SystemRootToken": `/.*/config-2.7.yml:6: SystemRootToken`,
		"Cluster.TLS.Key":         `/.*/config-2.7.yml:\d+: TLS.Key`,
	} {
		c.Check(cfg.Where(key), check.Matches, want)
	}
	c.Check(Default().Where("LSF.Routes"), check.Equals, "LSF.Routes")
}

func (*Suite) TestErrors(c *check.C) {
	for file, want := range map[string]string{
		"PolInterval: 1s":                   `1: PolInterval: unknown key; did you mean PollInterval\?`,
		"Limits:\n  pending_jobs:":          `2: Limits.pending_jobs: unknown key; did you mean PendingJobs\?`,
		"Limits:\nSupervisors: 5":           `2: Supervisors: unknown key; did you mean Limits.Supervisors\? .*`,
		"Log.Level: info":                   `1: Log.Level: unknown key; did you mean Log.Level\? Indent .*`,
		"Log: {Colour: red}":                `1: Log.Colour: unknown key; the nearest is \w+, and the keys here are Level, Format`,
		"clusters: {}":                      `1: clusters: .* write Clusters at the top level`,
		"Log: {}\nLog: {}":                  `2: Log: already set on line 1; .*`,
		"Log: {}\n---\nLimits: {}":          `2: a second YAML document .*`,
		"- a":                               `1: found a list; write a mapping.*`,
		"Log:\n\tLevel: info":               `2: invalid YAML: .* indent with spaces.*`,
		"\nLSF: {BsubArguments: [-J, %U]}":  `2: invalid YAML: .* as in "%U"`,
		"\n# caf\xe9\n":                     `2: invalid YAML: .* UTF-8 text`,
		"StateDir:\u00a0a\nLog: {}":         `1: invalid YAML: .* no-break space.*`,
		"```yaml\nLog: {}\n```":             `1: invalid YAML: .* remove the lines that begin with .*`,
		"Log: {<<: 1}":                      `1: <<: only mappings can be merged; .*`,
		"PollInterval: 10":                  `1: PollInterval: .* needs a unit.*`,
		"SettleTime: 1s":                    `1: SettleTime: 1s is less than the poll interval, 10s; .*`,
		"Limits: {Jobs: -1}":                `1: Limits.Jobs: cannot be negative; .*`,
		"Limits:\n Jobs: 1,000":             `2: Limits.Jobs: cannot read "1,000"; .*`,
		"Limits: {SubmitsPerSecond: nan}":   `1: Limits.SubmitsPerSecond: cannot read .*`,
		"Hosts: {a: {CPUs: 1, Memory: 64}}": `1: Hosts.a.Memory: .* needs a unit.*`,
		"Hosts:\n  a:":                      `1: Hosts.a: .* give both`,
		"LSF: {BsubArguments: [a, ~]}":      `1: LSF.BsubArguments\[1\]: the item is empty; .*`,
		"LSF: {Routes: [{MinCPUs: 2}]}":     `1: LSF.Routes\[0\]: the route adds nothing; .*`,
		"LSF: {Routes: [{MaxGPUs: 0, BsubArguments: [a]}]}":             `1: LSF.Routes\[0\].MaxGPUs: 0 would mean no bound; .*`,
		"LSF: {Routes: [{MinCPUs: 2, MaxCPUs: 1, BsubArguments: [a]}]}": `1: LSF.Routes\[0\].MaxCPUs: less than MinCPUs.*`,
		"Management: {Listen: 9009}":                                    `1: Management.Listen: .* HOST:PORT.*`,
		"Management: {TLS: {Key: k}}":                                   `1: Management.TLS: .* give both, or neither`,
		"Management: {Token: a}\nStandalone: {Token: a}":                `2: Standalone.Token: the same as Management.Token.*`,
		"StateDir: $HOME/x":                                             `1: StateDir: only a leading ~/ is expanded; .*`,
		"Arvados: missing.yml":                                          `1: Arvados: cannot read /.*/missing.yml: no such file or directory; check the path`,
		"Arvados: testdata/standalone.yml":                              `1: Arvados: .* has no top-level key Clusters; .*`,
		"Arvados: testdata/config-3.2.yml\nStandalone: {Token: a}":      `2: Standalone: there is no built-in queue .*`,
	} {
		c.Check(parseError(file), check.ErrorMatches, "f.yml:"+want)
	}
}

func (*Suite) TestLimits(c *check.C) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	longText := "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 1000) + "]"
	for _, prefix := range []string{"", inCluster("{}")} {
		c.Check(parseError(prefix+bomb), check.ErrorMatches, `f.yml:\d+: the file expands to more than 500000 values; .*`)
		c.Check(parseError(prefix+longText), check.ErrorMatches, `f.yml:\d+: the file expands .*`)
		c.Check(parseError(prefix+"a: &a [*a]"), check.ErrorMatches, `f.yml:\d+: nested more than 64 deep; .*`)
		c.Check(parseError(prefix+"a: &a {<<: *a}"), check.ErrorMatches, `f.yml:\d+: nested more than 64 deep; .*`)
		c.Check(parseError(prefix+"a: "+strings.Repeat("[", 100_000)), check.ErrorMatches, `f.yml:\d+: invalid YAML: .*`)
	}
	huge := filepath.Join(c.MkDir(), "huge.yml")
	c.Assert(os.WriteFile(huge, nil, 0o600), check.IsNil)
	c.Assert(os.Truncate(huge, 64<<20), check.IsNil)
	_, err := Load(huge)
	c.Check(err, check.ErrorMatches, `.*huge.yml: the file is over the limit of 4 MiB; .*`)
	_, err = Load("testdata")
	c.Check(err, check.ErrorMatches, `cannot read testdata: is a directory; check the path`)
}

func (*Suite) TestSecretsAreNeverPrinted(c *check.C) {
	for _, file := range []string{
		"Management: {Token: hunter2 x}", "Management: {Token:hunter2}", "Management:\n  Token:hunter2",
		"Management: {Token: *hunter2}", "Management: {Token: [hunter2]}", "Management: {Token: !!int hunter2}",
		inCluster("SystemRootToken: hunter2!"), inCluster("PostgreSQL: {Connection: postgres://u:hunter2@db}"),
		inCluster("Services: {Controller: {ExternalURL: 'https://u:hunter2@ x'}}"),
	} {
		c.Check(parseError(file), check.ErrorMatches, `f.yml:\d+: .*`, check.Commentf("%s", file))
		c.Check(parseError(file), check.Not(check.ErrorMatches), `.*hunter2.*`)
	}
	cfg := mustParse(c, inCluster("SystemRootToken: hunter2\nManagementToken: hunter2\nPostgreSQL: {Connection: {password: hunter2}}"))
	encoded, err := json.Marshal(cfg)
	c.Assert(err, check.IsNil)
	c.Check(fmt.Sprintf("%+v %+v %#[1]v %#[2]v %s", cfg, cfg.Cluster, encoded), check.Not(check.Matches), `.*hunter2.*`)
}

// The reference must list exactly the keys that are read, give the real
// defaults, and show only examples that load.
func (*Suite) TestReference(c *check.C) {
	page := readText(c, "../docs/configuration.md")
	ours, theirs, _ := strings.Cut(page, "\n## Keys read from an Arvados file")
	theirs, _, _ = strings.Cut(theirs, "\n## ")
	row := regexp.MustCompile("(?m)^\\| `([A-Z][a-zA-Z0-9.\\[\\]]+)` \\| (?:`([^`]*)`)?")
	for _, table := range []struct {
		text     string
		defaults any
		wrap     func(string) string
		loaded   func(*Config) any
	}{
		{ours, withoutPlaces(Default()), strings.Clone, func(cfg *Config) any { return withoutPlaces(cfg) }},
		{theirs, mustParse(c, inCluster("{}")).Cluster, inCluster, func(cfg *Config) any { return cfg.Cluster }},
	} {
		var documented []string
		for _, m := range row.FindAllStringSubmatch(table.text, -1) {
			documented = append(documented, m[1])
			if m[2] == "" {
				continue
			}
			file := strings.ReplaceAll(m[1], ".", ": {") + ": " + m[2] + strings.Repeat("}", strings.Count(m[1], "."))
			loaded := table.loaded(mustParse(c, table.wrap(file)))
			if cluster, ok := loaded.(*Cluster); ok {
				cluster.SHA256 = table.defaults.(*Cluster).SHA256
			}
			c.Check(loaded, check.DeepEquals, table.defaults, check.Commentf("the default of %s", m[1]))
		}
		all := allKeys(reflect.TypeOf(table.defaults).Elem(), "")
		leaves := slices.DeleteFunc(slices.Clone(all), func(key string) bool {
			return slices.ContainsFunc(all, func(k string) bool { return strings.HasPrefix(k, key+".") || strings.HasPrefix(k, key+"[") })
		})
		c.Check(slices.Sorted(slices.Values(documented)), check.DeepEquals, slices.Sorted(slices.Values(leaves)))
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1)
	c.Check(examples, check.Not(check.HasLen), 0)
	for _, m := range examples {
		mustParse(c, strings.ReplaceAll(m[1], "/etc/arvados/config.yml", "testdata/config-3.2.yml"))
	}
}

// Any input gives valid settings, or an error that begins with the file's name.
func FuzzParse(f *testing.F) {
	seeds, _ := filepath.Glob("testdata/*.yml")
	for _, path := range seeds {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add([]byte("Clusters: {zzzzz: {InstanceTypes: {a: &a {RAM: 1e3Ki, CUDA: {}}, b: {<<: [*a]}}}}"))
	f.Add([]byte("Hosts: {a: &a {CPUs: 1, Memory: 1G}, b: {<<: *a}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if d, err := parseDocument("f.yml", data); err == nil && d.root.get("Arvados") != nil {
			t.Skip("it would open a file of the fuzzer's choosing")
		}
		cfg, err := Parse("f.yml", data)
		if err == nil && cfg.PollInterval <= 0 {
			t.Errorf("accepted a poll interval of %v", cfg.PollInterval)
		}
		if err != nil && !strings.HasPrefix(err.Error(), "f.yml:") {
			t.Errorf("the error names no place: %v", err)
		}
	})
}
