package config

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

const (
	minPollInterval = time.Millisecond
	maxPollInterval = 24 * time.Hour
)

var headerSafe = lazy.Regexp(`^[!-~]*$`)

// Validate checks the values against their bounds and each other. Load and
// Parse call it; call it again after changing a Config.
func (c *Config) Validate() error {
	return cmp.Or(
		c.validateChoice("Log.Level", strings.ToLower(c.Log.Level), "trace", "debug", "info", "warn", "warning", "error", "fatal", "panic"),
		c.validateChoice("Log.Format", c.Log.Format, "json", "text", "plain"),
		c.validateChoice("LSF.MemoryPerSlot", c.LSF.MemoryPerSlot, "no", "reservation", "all", "auto"),
		c.validateSpotResource(), c.validateTimes(), c.validatePort(), c.validateRoutes(), c.validateHosts(), c.validateUpstream(),
		c.validateExitCodes(),
	)
}

func (c *Config) errorf(key, format string, args ...any) advice.Cause {
	return c.places.find(key).errorf(format, args...)
}

var resourceName = lazy.Regexp(`^([A-Za-z]\w*)?$`)

func (c *Config) validateSpotResource() error {
	if !resourceName().MatchString(c.LSF.SpotResource) {
		return c.errorf("LSF.SpotResource", "%.40q cannot name a resource", c.LSF.SpotResource).Fix("write one word, as lsf.shared has it")
	}
	return nil
}

func (c *Config) validateTimes() error {
	if c.PollInterval < minPollInterval || c.PollInterval > maxPollInterval {
		return c.errorf("PollInterval", "%v is not between 1ms and 24h", c.PollInterval).Fix("most sites use 10s")
	}
	if c.SettleTime != 0 && c.SettleTime < c.PollInterval {
		return c.errorf("SettleTime", "%v is less than the poll interval, %v", c.SettleTime, c.PollInterval).Fix("leave it out to get six intervals")
	}
	return nil
}

func (c *Config) validateChoice(key, value string, choices ...string) error {
	if !slices.Contains(choices, value) {
		return c.errorf(key, "unknown value %.40q", value).Fix("use one of %s", strings.Join(choices, ", "))
	}
	return nil
}

// validateAddress checks an address to listen on, if one is set.
func (c *Config) validateAddress(key, address string) error {
	_, port, err := net.SplitHostPort(address)
	if _, bad := strconv.ParseUint(port, 10, 16); address != "" && (err != nil || bad != nil) {
		return c.errorf(key, "cannot read %.60q", address).Fix("write HOST:PORT, as in 127.0.0.1:9009, or :PORT for every address")
	}
	return nil
}

func (c *Config) validatePort() error {
	m := c.Management
	if err := cmp.Or(c.validateAddress("Management.Listen", m.Listen), c.validateAddress("Standalone.RemoteListen", c.Standalone.RemoteListen)); err != nil {
		return err
	}
	badToken := func(key string) error {
		return c.errorf(key, "a token can hold only visible ASCII characters").Fix("make one with: openssl rand -hex 25")
	}
	switch {
	case (m.TLS.Certificate == "") != (m.TLS.Key == ""):
		return c.errorf("Management.TLS", "only one of Certificate and Key is set").Fix("give both, or neither")
	case !headerSafe().MatchString(string(m.Token)):
		return badToken("Management.Token")
	case !headerSafe().MatchString(string(c.Standalone.Token)):
		return badToken("Standalone.Token")
	case m.Token != "" && m.Token == c.Standalone.Token:
		return c.errorf("Standalone.Token", "the same as Management.Token, so whoever reads metrics could run commands").Fix("use another")
	}
	return nil
}

func (c *Config) validateRoutes() error {
	for i, r := range c.LSF.Routes {
		key := fmt.Sprintf("LSF.Routes[%d]", i)
		if len(r.BsubArguments) == 0 {
			return c.errorf(key, "the route adds nothing").Fix(`give it BsubArguments, such as ["-q", "bigmem"]`)
		}
		for _, bound := range []struct {
			name     string
			min, max int64
		}{
			{"CPUs", int64(r.MinCPUs), int64(r.MaxCPUs)},
			{"Memory", r.MinMemory, r.MaxMemory},
			{"GPUs", int64(r.MinGPUs), int64(r.MaxGPUs)},
			{"RunTime", int64(r.MinRunTime), int64(r.MaxRunTime)},
		} {
			maxKey := key + ".Max" + bound.name
			if _, written := c.places[maxKey]; written && bound.max == 0 {
				return c.errorf(maxKey, "0 would mean no bound").Fix("remove the key, or give the other containers a route with Min%s", bound.name)
			}
			if bound.max != 0 && bound.max < bound.min {
				return c.errorf(maxKey, "less than Min%s, so nothing can match", bound.name).Fix("swap the two")
			}
		}
	}
	return nil
}

func (c *Config) validateHosts() error {
	for _, name := range slices.Sorted(maps.Keys(c.Hosts)) {
		if h := c.Hosts[name]; h.CPUs == 0 || h.Memory == 0 {
			return c.errorf("Hosts."+name, "a host with no CPUs or no Memory could run nothing").Fix("give both")
		}
	}
	return nil
}

// validateUpstream refuses settings that the chosen upstream would ignore.
func (c *Config) validateUpstream() error {
	if _, written := c.places["Standalone"]; written && c.Cluster != nil {
		return c.errorf("Standalone", "there is no built-in queue while Arvados is set").Fix("remove one of the two")
	}
	if len(c.Hosts) > 0 && c.Cluster != nil {
		return c.errorf("Hosts", "with Arvados, hosts are declared in its own file").Fix("use InstanceTypes there")
	}
	return c.validateTES()
}
