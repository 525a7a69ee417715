package config

import (
	"fmt"
	"maps"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// A place is where a value was written.
type place struct {
	file string
	line int
	key  string // As that file spells it.
}

func (p place) String() string {
	switch {
	case p.file == "":
		return p.key
	case p.line == 0 && p.key == "":
		return p.file
	case p.line == 0:
		return p.file + ": " + p.key
	case p.key == "":
		return fmt.Sprintf("%s:%d", p.file, p.line)
	}
	return fmt.Sprintf("%s:%d: %s", p.file, p.line, p.key)
}

func (p place) errorf(format string, args ...any) advice.Cause {
	return advice.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// places maps a key, such as "LSF.Routes[0].MinCPUs", to its place.
type places map[string]place

// find returns the place of a key or, if it was not written, the key itself in
// the file that holds its nearest parent.
func (ps places) find(key string) place {
	for parent := key; ; parent = parent[:max(0, strings.LastIndexAny(parent, ".["))] {
		if p, ok := ps[parent]; ok {
			p.key = strings.TrimPrefix(p.key+key[len(parent):], ".")
			return p
		}
		if parent == "" {
			return place{key: key}
		}
	}
}

// adopt makes key, and all under it, stand for oldKey in another set of places.
func (ps places) adopt(key string, from places, oldKey string) {
	from = maps.Clone(from)
	maps.DeleteFunc(ps, func(k string, _ place) bool { return strings.HasPrefix(k, key+"[") })
	for k, p := range from {
		if oldKey == "" {
			ps[key+"."+k] = p
		} else if strings.HasPrefix(k, oldKey+"[") {
			ps[key+k[len(oldKey):]] = p
		}
	}
	ps[key] = from.find(oldKey)
}

// Where returns "FILE:LINE: KEY", to begin an error about a value. The key is
// one of our own file, such as "LSF.Routes[0].BsubArguments[1]". If the value
// came from the Arvados file, the result names that file and its key. Any
// other key of that file is asked for as in "Cluster.SystemRootToken".
func (c *Config) Where(key string) string { return c.places.find(key).String() }

// IsSet reports whether a file gives a key, such as Limits.PendingJobs.
func (c *Config) IsSet(key string) bool {
	_, set := c.places[key]
	return set
}
