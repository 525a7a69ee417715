package fakelsf

import (
	"fmt"
	"slices"
)

// AddHost lets a host join while the cluster runs.
func (c *Cluster) AddHost(spec Host) error {
	if err := (Options{Hosts: []Host{spec}}).Validate(); err != nil {
		return err
	}
	c.lock()
	defer c.unlock()
	if c.hostByName[spec.Name] != nil {
		return fmt.Errorf("there is a host %q already", spec.Name)
	}
	h := &host{Host: spec.withDefaults(), state: HostOK}
	c.hosts, c.hostByName[h.Name] = append(c.hosts, h), h
	c.freeSlots += h.CPUs
	c.reschedule = true
	return nil
}

// RemoveHost drops a host. As after volclava's lsrmhost, its jobs turn EXIT.
func (c *Cluster) RemoveHost(name string) error {
	if err := c.SetHost(name, HostDown); err != nil {
		return err
	}
	c.lock()
	defer c.unlock()
	h := c.hostByName[name]
	if h == nil {
		return nil // Another caller was quicker.
	}
	for _, j := range c.jobs {
		if !j.Status.Finished() && slices.ContainsFunc(j.shares, func(s share) bool { return s.host == h }) {
			c.kill(j, "root", true)
		}
	}
	c.hosts = slices.DeleteFunc(c.hosts, func(other *host) bool { return other == h })
	delete(c.hostByName, name)
	c.freeSlots -= h.CPUs - h.slots
	c.reschedule = true
	return nil
}

// addHostFromShell reads CPUS MEMORY_MIB [RESOURCE...].
func (c *Cluster) addHostFromShell(name string, args []string) error {
	cpus, cpusRead := parseCount(args[0], 1)
	memory, memoryRead := parseCount(args[1], 1)
	if !cpusRead || !memoryRead {
		return errUsage
	}
	return c.AddHost(Host{Name: name, CPUs: cpus, MemoryMiB: int64(memory), Resources: args[2:]})
}
