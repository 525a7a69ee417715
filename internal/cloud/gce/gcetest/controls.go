package gcetest

import "slices"

// Fault is how a bulk insertion goes wrong. The zero value is no fault.
type Fault struct {
	// Status, with Reason, refuses the request itself. With Code, it is how the
	// operation ends.
	Status       int
	Reason, Code string
	// Room, if above zero, is how many instances are started before that end.
	Room int
	// LoseReply breaks the connection once the request has had its effect.
	LoseReply bool
}

// Spoil gives the next bulk insertion a fault.
func (c *Cloud) Spoil(f Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fault = f
}

// Reclaim takes back the named machines or, with no names, all.
func (c *Cloud) Reclaim(names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, m := range c.machines {
		if len(names) == 0 || slices.Contains(names, name) {
			m.powerOff()
			delete(c.machines, name)
		}
	}
}

// SetStatus changes what the API says of a machine.
func (c *Cloud) SetStatus(name, status string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machines[name].status = status
}

// Unlabel removes a machine's labels.
func (c *Cloud) Unlabel(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machines[name].labels = map[string]string{}
}

// VMs returns the machines that exist, by name.
func (c *Cloud) VMs() map[string]VM {
	c.mu.Lock()
	defer c.mu.Unlock()
	vms := map[string]VM{}
	for name, m := range c.machines {
		vms[name] = m.VM
	}
	return vms
}
