package cloud

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
)

// A name goes into tags and instance names, so it must suit every cloud.
var namePattern = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,18}[a-z0-9])?$`)

const (
	nameRule = "use up to 20 small letters, digits and hyphens, beginning with a letter"
	// Limits that keep sums of prices exact, and a pass quick.
	maxPrice, maxPoolNodes = 1e6, 10_000
)

func (s *Settings) validate() error {
	switch {
	case !namePattern.MatchString(s.Name):
		return s.Errorf("Name", "%.40q cannot name a cluster", s.Name).Fix(nameRule)
	case (s.EC2 == nil) == (s.GCE == nil):
		return s.Errorf("EC2", "exactly one cloud is needed").Fix("give either EC2 or GCE")
	case (s.LSF == nil) == (s.Kubernetes == nil):
		return s.Errorf("LSF", "exactly one cluster is needed").Fix(`give either LSF or Kubernetes; "LSF: {}" takes the defaults`)
	case s.EC2 != nil && s.EC2.Region == "":
		return s.Errorf("EC2.Region", "is missing").Fix("name one, such as eu-west-1")
	case s.GCE != nil && s.GCE.Project == "":
		return s.Errorf("GCE.Project", "is missing").Fix("give the project's id")
	case s.GCE != nil && (s.GCE.CredentialsFile == "") != s.GCE.InstanceCredentials:
		return s.Errorf("GCE.CredentialsFile", "exactly one source of credentials is needed").Fix("name a service account's key file, or set InstanceCredentials")
	case len(s.Pools) == 0:
		return s.Errorf("Pools", "there is no pool").Fix("add one, with Types, Zones, MaxNodes and Machine")
	case s.Limits.PricePerHour > maxPrice || s.Limits.PricePerHour > 0 && PriceOf(s.Limits.PricePerHour) == 0:
		return s.Errorf("Limits.PricePerHour", "is out of range").Fix("write from 0.000001 to a million, or leave it out")
	case s.StateDir == "":
		return s.Errorf("StateDir", "is empty").Fix("name a directory, or leave the key out")
	}
	errs := []error{s.validateTimes(), s.validateAddresses(), s.validateLog(), s.validateLeader()}
	for _, name := range s.PoolNames() {
		errs = append(errs, s.validatePool(name))
	}
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	for key, machine := range s.machines() {
		errs = append(errs, s.validateMachine(key, machine))
	}
	return cmp.Or(cmp.Or(errs...), s.validateCaps())
}

func (s *Settings) validateTimes() error {
	switch {
	case s.PollInterval < 10*time.Millisecond || s.PollInterval > time.Hour:
		return s.Errorf("PollInterval", "%v is not between 10ms and 1h", s.PollInterval).Fix("most sites use 10s")
	case s.IdleTime < s.PollInterval:
		return s.Errorf("IdleTime", "%v is less than the poll interval", s.IdleTime).Fix("write %v or more", s.PollInterval)
	case s.BootTime < s.polls(3):
		return s.Errorf("BootTime", "%v is less than three poll intervals", s.BootTime).Fix("allow twice what a boot takes")
	case s.CallTimeout < time.Second:
		return s.Errorf("CallTimeout", "%v is less than a second", s.CallTimeout).Fix("leave it out to get 2m")
	}
	return nil
}

func (s *Settings) validateAddresses() error {
	if _, _, err := net.SplitHostPort(s.Management.Listen); err != nil && s.Management.Listen != "" {
		return s.Errorf("Management.Listen", "%w", err).Fix("write HOST:PORT, such as localhost:9010")
	}
	if s.Management.Listen != "" && s.Management.Token == "" {
		return s.Errorf("Management.Token", "is missing, so the port would refuse everyone").Fix("write a long random word")
	}
	if s.Dispatcher.Token == "" {
		return s.Errorf("Dispatcher.Token", "is missing").Fix("copy Management.Token from the dispatcher's settings")
	}
	err := s.validateURL("Dispatcher.URL", s.Dispatcher.URL)
	if s.EC2 != nil && s.EC2.Endpoint != "" {
		err = cmp.Or(err, s.validateURL("EC2.Endpoint", s.EC2.Endpoint))
	}
	if s.GCE != nil && s.GCE.Endpoint != "" {
		err = cmp.Or(err, s.validateURL("GCE.Endpoint", s.GCE.Endpoint))
	}
	return err
}

func (s *Settings) validateURL(key, text string) error {
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return s.Errorf(key, "%.60q is no URL", text).Fix("write one such as http://localhost:9009")
	}
	return nil
}

func (s *Settings) validateLog() error {
	if _, err := logrus.ParseLevel(s.Log.Level); err != nil {
		return s.Errorf("Log.Level", "unknown value %.40q", s.Log.Level).Fix("use debug, info, warn or error")
	}
	if !slices.Contains([]string{"text", "json", "plain"}, s.Log.Format) {
		return s.Errorf("Log.Format", "unknown value %.40q", s.Log.Format).Fix("use text, json or plain")
	}
	return nil
}

func (s *Settings) validatePool(name string) error {
	key, pool := "Pools."+name, s.Pools[name]
	switch {
	case !namePattern.MatchString(name) || name == LeaderPool:
		return s.Errorf(key, "%.40q cannot name a pool", name).Fix("%s, other than %q", nameRule, LeaderPool)
	case pool == nil || len(pool.Types) == 0:
		return s.Errorf(key+".Types", "there is no instance type").Fix("add one, as in m7i.large: {CPUs: 2, Memory: 7G, Price: 0.11}")
	case len(pool.Zones) == 0 || slices.Contains(pool.Zones, ""):
		return s.Errorf(key+".Zones", "a zone is missing").Fix("list zones or, on EC2, subnets, the best first")
	case pool.MaxNodes < 1 || pool.MaxNodes > maxPoolNodes:
		return s.Errorf(key+".MaxNodes", "must be from 1 to %d", maxPoolNodes).Fix("say how many nodes you would pay for at once")
	case pool.MinNodes > pool.MaxNodes:
		return s.Errorf(key+".MinNodes", "is more than MaxNodes").Fix("write %d or less", pool.MaxNodes)
	}
	for i, market := range pool.Markets {
		if market != onDemand && market != spot {
			return s.Errorf(fmt.Sprintf("%s.Markets[%d]", key, i), "unknown value %.40q", market).Fix("use %s or %s", onDemand, spot)
		}
	}
	for _, typeName := range slices.Sorted(maps.Keys(pool.Types)) {
		key, t := key+".Types."+typeName, pool.Types[typeName]
		switch {
		case t.CPUs == 0 || t.Memory == 0:
			return s.Errorf(key, "lacks CPUs or Memory").Fix("give what the scheduler will see on such a node")
		case pool.buys(onDemand) && !validPrice(t.Price):
			return s.Errorf(key+".Price", "is missing or out of range").Fix("give the price of an hour on demand")
		case pool.buys(spot) && !validPrice(t.SpotPrice):
			return s.Errorf(key+".SpotPrice", "is missing or out of range").Fix("give the most that an hour of spot may cost")
		}
	}
	return nil
}

func validPrice(amount float64) bool { return amount <= maxPrice && PriceOf(amount) > 0 }

// validateCaps refuses caps that a pool, or the least nodes of all, cannot meet.
func (s *Settings) validateCaps() error {
	offers, priceCap := s.Offers(), PriceOf(s.Limits.PricePerHour)
	var nodes int
	var price Price
	for _, name := range s.PoolNames() {
		cheapest := offers[slices.IndexFunc(offers, func(o Offer) bool { return o.Pool == name })].Price
		kept := offers[slices.IndexFunc(offers, func(o Offer) bool { return o.Pool == name && s.Pools[name].mayKeep(o) })].Price
		nodes += s.Pools[name].MinNodes
		price += kept * Price(s.Pools[name].MinNodes)
		if needed := max(price, cheapest); priceCap > 0 && needed > priceCap {
			return s.Errorf("Limits.PricePerHour", "leaves no room for pool %s", name).Fix("write %v or more", needed)
		}
	}
	if s.Limits.Nodes > 0 && nodes > s.Limits.Nodes {
		return s.Errorf("Limits.Nodes", "is less than the pools' MinNodes").Fix("write %d or more", nodes)
	}
	return nil
}

func (s *Settings) validateLeader() error {
	if s.Leader == nil {
		return nil
	}
	if s.Leader.Type == "" || s.Leader.Zone == "" {
		return s.Errorf("Leader", "lacks Type or Zone").Fix("give both")
	}
	for i, text := range s.Leader.SSHFrom {
		if prefix, err := netip.ParsePrefix(text); err != nil || !prefix.Addr().Is4() {
			return s.Errorf(fmt.Sprintf("Leader.SSHFrom[%d]", i), "%.60q is no IPv4 range", text).Fix("write one such as 192.0.2.0/24")
		}
	}
	return nil
}

func (s *Settings) validateMachine(key string, m *Machine) error {
	switch {
	case m.Image == "":
		return s.Errorf(key+".Image", "is missing").Fix("name the image to boot")
	case m.UserData == "":
		return s.Errorf(key+".UserData", "is missing").Fix("name a start-up script; the package has examples")
	}
	for name := range m.Tags {
		if strings.HasPrefix(name, TagPrefix) {
			return s.Errorf(key+".Tags."+name, "tags that begin with %s are set for you", TagPrefix).Fix("choose another name")
		}
	}
	return nil
}
