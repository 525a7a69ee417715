package config

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"time"

	"gopkg.in/check.v1"
)

// inCluster wraps the body of a cluster's section, which begins on line 3.
func inCluster(body string) string {
	return "Clusters:\n  zzzzz:\n    " + strings.ReplaceAll(body, "\n", "\n    ") + "\n"
}

func (*Suite) TestSiteOn27(c *check.C) {
	cfg, err := Load("testdata/config-2.7.yml")
	c.Assert(err, check.IsNil)
	c.Check(cfg.Warnings, check.HasLen, 0)
	c.Check(cfg.PollInterval, check.Equals, 15*time.Second)
	c.Check(cfg.Log, check.Equals, Log{"info", "text"})
	c.Check(cfg.Management.Token, check.Equals, Secret("exampleMgmt27eeeeeeeeeeffffffffffgggggggggghhhhhh"))
	c.Check(cfg.LSF.SudoUser, check.Equals, "svc-arvados")
	c.Check(cfg.LSF.BsubArguments, check.HasLen, 16)
	c.Check(cfg.LSF.BsubGPUArguments, check.DeepEquals, []string{"-gpu", "num=%G:j_exclusive=yes"})
	c.Check(cfg.Where("LSF.BsubGPUArguments[1]"), check.Matches, `testdata/config-2.7.yml:\d+: Containers.LSF.BsubCUDAArguments\[1\]`)

	cl := cfg.Cluster
	c.Check(cl.ID, check.Equals, "hpc27")
	c.Check(cl.Services.Websocket.ExternalURL, check.Equals, "wss://ws.hpc27.example.org/websocket")
	c.Check(cl.PostgreSQL.Connection["password"], check.Equals, Secret("example pass#word"))
	c.Check(cl.Containers.LocalKeepBlobBuffersPerVCPU, check.Equals, 0)
	c.Check(cl.InstanceTypes, check.DeepEquals, map[string]InstanceType{
		"standard": {VCPUs: 32, RAM: 192 << 30, IncludedScratch: 900e9},
		"bigmem":   {VCPUs: 32, RAM: 1536 << 30, IncludedScratch: 900e9},
		"v100":     {VCPUs: 32, RAM: 192 << 30, IncludedScratch: 900e9, GPU: GPU{"cuda", "11.4", "7.0", 4, 0}, FromCUDA: true},
	})

	data, err := os.ReadFile("testdata/config-2.7.yml")
	c.Assert(err, check.IsNil)
	info, err := os.Stat("testdata/config-2.7.yml")
	c.Assert(err, check.IsNil)
	c.Check(cl.SHA256, check.Equals, fmt.Sprintf("%x", sha256.Sum256(data)))
	c.Check(cl.ModTime, check.Equals, info.ModTime())
}

func (*Suite) TestSiteOn32(c *check.C) {
	cfg, err := Load("testdata/config-3.2.yml")
	c.Assert(err, check.IsNil)
	c.Check(cfg.Warnings, check.HasLen, 0)
	c.Check(cfg.PollInterval, check.Equals, 10*time.Second)
	c.Check(cfg.LSF.SudoUser, check.Equals, "")
	c.Check(cfg.LSF.BsubArguments, check.DeepEquals, defaultCluster().Containers.LSF.BsubArgumentsList)
	c.Check(cfg.LSF.BsubGPUArguments, check.DeepEquals, []string{"-q", "gpu", "-gpu", "num=%G:mode=exclusive_process"})

	cl := cfg.Cluster
	c.Check(cl.Containers.ReserveExtraRAM, check.Equals, int64(768<<20))
	c.Check(cl.Containers.MinRetryPeriod, check.Equals, 90*time.Second)
	c.Check(cl.Containers.LSF.MaxRunTimeDefault, check.Equals, 48*time.Hour)
	c.Check(cl.TLS.Key, check.Equals, "/etc/arvados/tls/host.key")
	c.Check(cl.PostgreSQL.Connection["password"], check.Equals, Secret("it's-an-example"))
	c.Check(cl.Services.DispatchLSF.InternalURLs["https://submit2.x3lsf.example.org:9443"].ListenURL, check.Equals, "http://127.0.0.1:9009")
	c.Check(cl.InstanceTypes["mi250"], check.Equals,
		InstanceType{VCPUs: 64, RAM: 512 << 30, IncludedScratch: 1.8e12, GPU: GPU{"rocm", "6.2", "gfx90a", 4, 64 << 30}})
}

func (*Suite) TestArvadosSizes(c *check.C) {
	for written, want := range map[string]int64{
		"1000": 1000, "010": 8, "0x10": 16, "1_000": 1000, "1.5e9": 1.5e9, "0": 0, `"1000"`: 0,
		"1K": 1000, "1KB": 1000, "1Ki": 1024, "768 MiB": 768 << 20, "1.5GB": 1.5e9, "1e3K": 1e6,
		"5B": 5, "1E": 1e18, "1EiB": 1 << 60, "0.1KiB": 102,
	} {
		cfg := mustParse(c, inCluster("Containers: {ReserveExtraRAM: "+written+"}"))
		c.Check(cfg.Cluster.Containers.ReserveExtraRAM, check.Equals, want, check.Commentf("%s", written))
	}
	for _, written := range []string{"1kB", "1gb", "1.5", "GiB", "8EiB", "yes", "[1]", "1e99G", "18446744073709551615", ".inf"} {
		c.Check(parseError(inCluster("Containers: {ReserveExtraRAM: "+written+"}")), check.ErrorMatches, `f.yml:3: Containers.ReserveExtraRAM: .*; .*`)
	}
}

func (*Suite) TestArvadosReading(c *check.C) {
	for body, test := range map[string]struct {
		got  func(*Cluster) any
		want any
	}{
		"TLS: {Insecure: y}":                          {func(cl *Cluster) any { return cl.TLS.Insecure }, true},
		"InstanceTypes: {a: {VCPUs: 010}}":            {func(cl *Cluster) any { return cl.InstanceTypes["a"].VCPUs }, 8},
		"Containers: {LSF: {BsubSudoUser: }}":         {func(cl *Cluster) any { return cl.Containers.LSF.BsubSudoUser }, "crunch"},
		"Containers: {LSF: {BsubSudoUser: 'no'}}":     {func(cl *Cluster) any { return cl.Containers.LSF.BsubSudoUser }, "no"},
		"Containers: {LSF: {BsubSudoUser: 2020-1-1}}": {func(cl *Cluster) any { return cl.Containers.LSF.BsubSudoUser }, "2020-1-1"},
		"Containers: {LSF: {BsubArgumentsList: []}}":  {func(cl *Cluster) any { return cl.Containers.LSF.BsubArgumentsList }, []string{}},
		"Containers: {LSF: {MaxRunTimeOverhead: 0}}":  {func(cl *Cluster) any { return cl.Containers.LSF.MaxRunTimeOverhead }, time.Duration(0)},
		"Containers: {RuntimeEngine: x}\nContainers: {CrunchRunCommand: z}": {
			func(cl *Cluster) any { return cl.Containers.RuntimeEngine }, "docker"},
		"InstanceTypes: {a: &a {VCPUs: 1, RAM: 1}, b: {VCPUs: 2, <<: *a, RAM: 3, Scratch: 4}}": {
			func(cl *Cluster) any { return cl.InstanceTypes["b"] }, InstanceType{VCPUs: 1, RAM: 3}},
		"InstanceTypes: {a: &a {VCPUs: 1}, b: &b {VCPUs: 2, RAM: 2}, c: {<<: [*a, *b]}}": {
			func(cl *Cluster) any { return cl.InstanceTypes["c"] }, InstanceType{VCPUs: 1, RAM: 2}},
		"InstanceTypes: {a: {VCPUs: 1, CUDA: {DriverVersion: '', DeviceCount: 0}}}": {
			func(cl *Cluster) any { return cl.InstanceTypes["a"] }, InstanceType{VCPUs: 1}},
		"Containers: {PreemptiblePriceFactor: 1}\nInstanceTypes: {a: {VCPUs: 1}, b: {Preemptible: true}}": {
			func(cl *Cluster) any { return cl.InstanceTypes },
			map[string]InstanceType{"a": {VCPUs: 1}, "a.preemptible": {VCPUs: 1, Preemptible: true}, "b": {Preemptible: true}}},
		"PostgreSQL: {Connection: {host: '', user: u, SSLMode: require, port: }}": {
			func(cl *Cluster) any { return cl.PostgreSQL.Connection }, map[string]Secret{"user": "u", "sslmode": "require"}},
	} {
		c.Check(test.got(mustParse(c, inCluster(body)).Cluster), check.DeepEquals, test.want, check.Commentf("%s", body))
	}
}

func (*Suite) TestArvadosWarnings(c *check.C) {
	cfg := mustParse(c, inCluster(`ManagementToken: short
Services: {DispatchLSF: {InternalURLs: {"http://a:1": }}}
Containers:
  runtimeengine: singularity
  ReserveExtraRAM: "1000"
  NotOurs: 1
  LSF: {BsubGPUArguments: [new], BsubCUDAArguments: [old]}
InstanceTypes: {SAMPLE: {}}`)+"Limits: {Jobs: 1}\n")
	c.Check(cfg.Cluster.Containers.RuntimeEngine, check.Equals, "docker")
	c.Check(cfg.Cluster.Services.DispatchLSF.InternalURLs, check.HasLen, 0)
	c.Check(cfg.LSF.BsubGPUArguments, check.DeepEquals, []string{"old"})
	c.Check(cfg.Limits.Jobs, check.Equals, 0)
	c.Check(strings.Join(cfg.Warnings, "\n"), check.Matches, `f.yml:11: Limits: ignored .*
f.yml:4: Services.DispatchLSF.InternalURLs.http://a:1: .* write {} after it
f.yml:6: Containers.runtimeengine: .* write RuntimeEngine
f.yml:7: Containers.ReserveExtraRAM: .* as 0; .*
f.yml:9: Containers.LSF.BsubGPUArguments: .* BsubCUDAArguments .*
f.yml:3: ManagementToken: the token is short.*
f.yml:10: InstanceTypes.SAMPLE: .*`)
}

func (*Suite) TestArvadosErrors(c *check.C) {
	for body, want := range map[string]string{
		"SystemRootToken: a-b":                             "SystemRootToken: .* only letters and digits .*",
		"PostgreSQL: {Connection: {port: 5432}}":           "PostgreSQL.Connection.port: .* a number.* put quotes round it",
		"PostgreSQL: {Connection: {Host: db}}":             "PostgreSQL.Connection.Host: .* write host, once",
		"Containers: {LSF: {BsubArgumentsList: [-n, 4]}}":  `Containers.LSF.BsubArgumentsList\[1\]: .* put quotes round it`,
		"Containers: {LSF: {BsubArgumentsList: [-q, n]}}":  `Containers.LSF.BsubArgumentsList\[1\]: .* true or false.*`,
		"Containers: {LSF: {BsubArgumentsList: -q x}}":     "Containers.LSF.BsubArgumentsList: found text; write a list.*",
		"Containers: {MinRetryPeriod: 30}":                 "Containers.MinRetryPeriod: .* as in 90s or 1h30m",
		"Containers: {MinRetryPeriod: 1d}":                 "Containers.MinRetryPeriod: .* as in 90s or 1h30m",
		"Containers: {CloudVMs: {PollInterval: 0}}":        "Containers.CloudVMs.PollInterval: 0s is not between .*",
		"InstanceTypes: [{VCPUs: 1}]":                      "InstanceTypes: found a list; write a mapping.*",
		"InstanceTypes: {a: {GPU: {DriverVersion: 11.0}}}": "InstanceTypes.a.GPU.DriverVersion: .* put quotes round it",
		"InstanceTypes: {a: {VCPUs: '4'}}":                 "InstanceTypes.a.VCPUs: .* without quotes",
		"TLS: {Insecure: 'true'}":                          "TLS.Insecure: write true or false, without quotes",
		"SystemLogs: {Format: xml}":                        "SystemLogs.Format: .* json, text, plain",
		"Services: {Controller: {ExternalURL: a.example}}": "Services.Controller.ExternalURL: not a URL; .*",
	} {
		c.Check(parseError(inCluster(body)), check.ErrorMatches, "f.yml:3: "+want)
	}
	c.Check(parseError("Clusters:"), check.ErrorMatches, "f.yml: Clusters: there is no cluster; .*")
	c.Check(parseError("Clusters: {ZZZZZ: {}}"), check.ErrorMatches, "f.yml:1: Clusters.ZZZZZ: not a cluster id; .*")
	c.Check(parseError("Clusters:\n aaaaa: {}\n bbbbb: {}"), check.ErrorMatches, "f.yml:3: Clusters.bbbbb: .* exactly one cluster; .*")
}
