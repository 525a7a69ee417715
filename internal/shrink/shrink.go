// Package shrink gives back the memory of a map that was once much fuller,
// which Go never does by itself.
package shrink

import "maps"

// Map returns m, or a smaller copy if it is down to a quarter of the most that
// it has held. Call it now and then: most is its record between calls.
func Map[K comparable, V any](m map[K]V, most *int) map[K]V {
	if *most = max(*most, len(m)); len(m) >= *most/4 {
		return m
	}
	*most = len(m)
	return maps.Collect(maps.All(m))
}
