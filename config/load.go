package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// Default returns the settings of the built-in queue when there is no file.
func Default() *Config {
	return &Config{
		PollInterval: 10 * time.Second,
		Log:          Log{Level: "info", Format: "text"},
		LSF:          LSF{MemoryPerSlot: "auto"},
		Limits:       Limits{PendingJobs: 2000},
		Standalone: Standalone{
			Retention:       30 * 24 * time.Hour,
			MaxRetryMemory:  256 << 30,
			MaxRetryRunTime: 7 * 24 * time.Hour,
			OnDoneTimeout:   5 * time.Minute,
			Apptainer:       Apptainer{CacheSize: 200 << 30, PullMemory: 4 << 30},
		},
		places: places{},
	}
}

// Load reads a file as [Parse] does. The path "-" is standard input.
func Load(path string) (*Config, error) {
	data, modified, err := readFile(path)
	if err != nil {
		return nil, err
	}
	c, err := Parse(path, data)
	if err == nil && c.Cluster != nil && c.Cluster.ModTime.IsZero() {
		c.Cluster.ModTime = modified
	}
	return c, err
}

// Parse reads an Arvados config.yml, known by its top-level key Clusters, or
// else our own file, and then the Arvados file that it names. The path is for
// errors, and relative paths in our file start beside it.
func Parse(path string, data []byte) (*Config, error) {
	d, err := parseDocument(path, data)
	if err != nil {
		return nil, err
	}
	c := Default()
	if d.arvados {
		c.Arvados, c.places[""] = path, d.at(0, "")
		err = c.readArvados(d, data)
	} else {
		err = c.readOurs(d)
	}
	if err == nil {
		err = c.Validate()
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) readArvados(d *document, data []byte) error {
	if _, set := c.places["Limits.PendingJobs"]; !set {
		c.Limits.PendingJobs = 0 // The default is for the built-in queue alone.
	}
	cluster, err := d.cluster(data)
	if err == nil {
		c.inherit(cluster, d)
	}
	return err
}

func (c *Config) readOurs(d *document) error {
	c.places = d.places
	if err := d.decode(d.root, reflect.ValueOf(c).Elem(), ""); err != nil {
		return err
	}
	c.places[""] = d.at(0, "")
	if err := c.resolvePaths(d); err != nil || c.Arvados == "" {
		return err
	}
	data, modified, err := readFile(c.Arvados)
	if err != nil {
		return c.errorf("Arvados", "%w", err)
	}
	theirs, err := parseDocument(c.Arvados, data)
	if err != nil {
		return err
	}
	if !theirs.arvados {
		return c.errorf("Arvados", "%s has no top-level key Clusters", c.Arvados).Fix("name the cluster's config.yml")
	}
	if err := c.readArvados(theirs, data); err != nil {
		return err
	}
	c.Cluster.ModTime = modified
	return nil
}

func (c *Config) resolvePaths(d *document) error {
	type setting struct {
		key  string
		path *string
	}
	paths := []setting{
		{"Arvados", &c.Arvados},
		{"StateDir", &c.StateDir},
		{"Management.TLS.Certificate", &c.Management.TLS.Certificate},
		{"Management.TLS.Key", &c.Management.TLS.Key},
		{"Standalone.SharedDir", &c.Standalone.SharedDir},
		{"Standalone.TES.WorkDir", &c.Standalone.TES.WorkDir},
		{"Kubernetes.Kubeconfig", &c.Kubernetes.Kubeconfig},
	}
	for i := range c.Standalone.TES.AllowedDirectories {
		paths = append(paths, setting{fmt.Sprintf("Standalone.TES.AllowedDirectories[%d]", i), &c.Standalone.TES.AllowedDirectories[i]})
	}
	for i := range c.Standalone.TES.WritableDirectories {
		paths = append(paths, setting{fmt.Sprintf("Standalone.TES.WritableDirectories[%d]", i), &c.Standalone.TES.WritableDirectories[i]})
	}
	for _, s := range paths {
		var err error
		if *s.path, err = d.absolute(*s.path); err != nil {
			return c.errorf(s.key, "%w", err)
		}
	}
	return nil
}

// readFile stops one byte past the limit, so an endless file is refused too.
func readFile(path string) (data []byte, modified time.Time, err error) {
	defer func() {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			fix := "check the path"
			if errors.Is(err, fs.ErrPermission) {
				fix = "run as a user who may read it"
			}
			err = advice.Errorf("cannot read %s: %w", path, pathErr.Err).Fix("%s", fix)
		}
	}()
	f := os.Stdin
	if path != "-" {
		if f, err = os.Open(path); err != nil {
			return nil, modified, err
		}
		defer func() { _ = f.Close() }()
	}
	info, err := f.Stat()
	if err != nil {
		return nil, modified, err
	}
	data, err = io.ReadAll(io.LimitReader(f, maxBytes+1))
	return data, info.ModTime(), err
}
