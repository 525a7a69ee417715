package config

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

var (
	clusterID    = lazy.Regexp(`^[a-z0-9]{5}$`)
	arvadosToken = lazy.Regexp(`^[a-zA-Z0-9]*$`)
)

// defaultCluster returns the defaults of Arvados 3.2.
func defaultCluster() *Cluster {
	c := &Cluster{}
	c.SystemLogs.LogLevel, c.SystemLogs.Format = "info", "json"
	cs := &c.Containers
	cs.CloudVMs.PollInterval = 10 * time.Second
	cs.MaxDispatchAttempts = 10
	cs.CrunchRunCommand = "crunch-run"
	cs.RuntimeEngine = "docker"
	cs.ReserveExtraRAM = 550 << 20
	cs.LocalKeepBlobBuffersPerVCPU = 1
	cs.LSF.BsubSudoUser = "crunch"
	cs.LSF.BsubArgumentsList = []string{
		"-o", "/tmp/crunch-run.%%J.out", "-e", "/tmp/crunch-run.%%J.err", "-J", "%U", "-n", "%C", "-D", "%MMB",
		"-R", "rusage[mem=%MMB:tmp=%TMB] span[hosts=1]",
		"-R", "select[mem>=%MMB]", "-R", "select[tmp>=%TMB]", "-R", "select[ncpus>=%C]", "-We", "%W",
	}
	cs.LSF.BsubGPUArguments = []string{"-gpu", "num=%G"}
	cs.LSF.MaxRunTimeOverhead = 5 * time.Minute
	return c
}

// cluster reads an Arvados file. Keys are given from the cluster's section down.
func (d *document) cluster(data []byte) (*Cluster, error) {
	section, err := d.clusterSection()
	if err != nil {
		return nil, err
	}
	c := defaultCluster()
	c.ID, c.SHA256 = section.key, fmt.Sprintf("%x", sha256.Sum256(data))
	if err := d.decode(section, reflect.ValueOf(c).Elem(), ""); err != nil {
		return nil, err
	}
	d.places[""] = d.at(section.line, "")
	for _, step := range []func(*Cluster, *value) error{d.applyOldNames, d.tidyConnection, d.checkCluster} {
		if err := step(c, section); err != nil {
			return nil, err
		}
	}
	c.TLS.Certificate = strings.TrimPrefix(c.TLS.Certificate, "file://")
	c.TLS.Key = strings.TrimPrefix(c.TLS.Key, "file://")
	if c.Containers.PreemptiblePriceFactor > 0 {
		for name, twin := range maps.Clone(c.InstanceTypes) {
			if _, taken := c.InstanceTypes[name+".preemptible"]; !taken && !twin.Preemptible {
				twin.Preemptible = true
				c.InstanceTypes[name+".preemptible"] = twin
			}
		}
	}
	return c, nil
}

func (d *document) clusterSection() (*value, error) {
	var clusters *value
	for _, item := range d.root.items {
		if item.key == "Clusters" {
			clusters = item
		} else if slices.Contains(keysOf(reflect.TypeFor[Config]()), item.key) {
			d.warn(d.at(item.line, item.key).errorf("ignored in an Arvados file").Fix("move it to a file of its own that says Arvados: %s", d.file))
		}
	}
	if clusters == nil || clusters.kind != mapping || len(clusters.items) == 0 {
		return nil, d.at(0, "Clusters").errorf("there is no cluster").Fix("write its id on an indented line, and its settings under that")
	}
	section := clusters.items[len(clusters.items)-1]
	at := d.at(section.line, "Clusters."+shown(section.key))
	if len(clusters.items) > 1 {
		return nil, at.errorf("the file must describe exactly one cluster").Fix("check the indentation, or remove the others")
	}
	if !clusterID().MatchString(section.key) {
		return nil, at.errorf("not a cluster id").Fix("write exactly five characters of a-z and 0-9")
	}
	return section, nil
}

// applyOldNames reads the keys that Arvados 3.1 renamed. They win over the new.
func (d *document) applyOldNames(c *Cluster, section *value) error {
	const newKey, oldKey = "Containers.LSF.BsubGPUArguments", "Containers.LSF.BsubCUDAArguments"
	if old := section.get(strings.Split(oldKey, ".")...); old != nil {
		if at, ok := d.places[newKey]; ok {
			d.warn(at.errorf("Arvados ignores this while BsubCUDAArguments is set").Fix("remove that old key"))
		}
		if err := d.decode(old, reflect.ValueOf(&c.Containers.LSF.BsubGPUArguments).Elem(), oldKey); err != nil {
			return err
		}
		d.places.adopt(newKey, d.places, oldKey)
	}
	for _, name := range slices.Sorted(maps.Keys(c.InstanceTypes)) {
		old := section.get("InstanceTypes", name, "CUDA")
		if old == nil {
			continue
		}
		var cuda struct {
			DriverVersion, HardwareCapability string
			DeviceCount                       int
		}
		if err := d.decode(old, reflect.ValueOf(&cuda).Elem(), "InstanceTypes."+name+".CUDA"); err != nil {
			return err
		}
		// A dump of a 2.x configuration has an empty CUDA section in every type.
		if it := c.InstanceTypes[name]; cuda.DeviceCount > 0 {
			it.GPU = GPU{Stack: "cuda", DriverVersion: cuda.DriverVersion, HardwareTarget: cuda.HardwareCapability, DeviceCount: cuda.DeviceCount}
			it.FromCUDA = true
			c.InstanceTypes[name] = it
		}
	}
	return nil
}

// tidyConnection leaves the libpq keywords that have a value, in lower case.
func (d *document) tidyConnection(c *Cluster, _ *value) error {
	written := c.PostgreSQL.Connection
	c.PostgreSQL.Connection = map[string]Secret{}
	for _, key := range slices.Sorted(maps.Keys(written)) {
		lower := strings.ToLower(key)
		_, twice := written[lower]
		if key != lower && (twice || slices.Contains([]string{"host", "port", "user", "password", "dbname"}, lower)) {
			return d.places.find("PostgreSQL.Connection."+key).errorf("Arvados refuses this spelling").Fix("write %s, once", lower)
		}
		if written[key] != "" {
			c.PostgreSQL.Connection[lower] = written[key]
		}
	}
	return nil
}

func (d *document) checkCluster(c *Cluster, _ *value) error {
	for _, token := range []struct {
		key   string
		value Secret
	}{{"SystemRootToken", c.SystemRootToken}, {"ManagementToken", c.ManagementToken}} {
		at := d.places.find(token.key)
		if !arvadosToken().MatchString(string(token.value)) {
			return at.errorf("Arvados allows only letters and digits here").Fix("make a token with: openssl rand -hex 25")
		}
		if n := len(token.value); n > 0 && n < 32 {
			d.warn(at.errorf("the token is short").Fix("use 32 characters or more"))
		}
	}
	if address := c.Services.Controller.ExternalURL; address != "" {
		if u, err := url.Parse(address); err != nil || u.Host == "" {
			return d.places.find("Services.Controller.ExternalURL").errorf("not a URL").Fix("write https://HOST or https://HOST:PORT")
		}
	}
	if _, ok := c.InstanceTypes["SAMPLE"]; ok {
		d.warn(d.places.find("InstanceTypes.SAMPLE").errorf("this counts as a real instance type").Fix("remove it if it is not one"))
	}
	return nil
}

// inherit takes from an Arvados file each setting that ours does not give.
func (c *Config) inherit(cluster *Cluster, from *document) {
	lsf := cluster.Containers.LSF
	for _, s := range []struct {
		ours, theirs string
		take         func()
	}{
		{"PollInterval", "Containers.CloudVMs.PollInterval", func() { c.PollInterval = cluster.Containers.CloudVMs.PollInterval }},
		{"Log.Level", "SystemLogs.LogLevel", func() { c.Log.Level = cluster.SystemLogs.LogLevel }},
		{"Log.Format", "SystemLogs.Format", func() { c.Log.Format = cluster.SystemLogs.Format }},
		{"Management.Token", "ManagementToken", func() { c.Management.Token = cluster.ManagementToken }},
		{"LSF.BsubArguments", "Containers.LSF.BsubArgumentsList", func() { c.LSF.BsubArguments = lsf.BsubArgumentsList }},
		{"LSF.BsubGPUArguments", "Containers.LSF.BsubGPUArguments", func() { c.LSF.BsubGPUArguments = lsf.BsubGPUArguments }},
		{"LSF.SudoUser", "Containers.LSF.BsubSudoUser", func() { c.LSF.SudoUser = lsf.BsubSudoUser }},
	} {
		if _, given := c.places[s.ours]; !given {
			s.take()
			c.places.adopt(s.ours, from.places, s.theirs)
		}
	}
	if _, given := c.places["LSF.MemoryPerSlot"]; !given {
		c.LSF.MemoryPerSlot = "no" // Arvados's templates are written for amounts per job.
	}
	c.Cluster = cluster
	c.places.adopt("Cluster", from.places, "")
	c.warnings = from.warnings
	for _, warning := range from.warnings {
		c.Warnings = append(c.Warnings, warning.Error())
	}
}
