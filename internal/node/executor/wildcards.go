package executor

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxAlternatives bounds the patterns that one with braces stands for.
const maxAlternatives = 10_000

// alternatives returns the patterns without braces that a valid pattern stands
// for. It stops once there are more than maxAlternatives.
func alternatives(pattern string) (all []string) {
	depth, cuts := 0, []int{} // Where the first braces open, and their commas.
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '\\':
			i++
		case '[':
			i += max(0, strings.IndexByte(pattern[i:], ']'))
		case '{':
			if depth++; depth == 1 {
				cuts = append(cuts, i)
			}
		case ',':
			if depth == 1 {
				cuts = append(cuts, i)
			}
		case '}':
			if depth != 1 {
				depth = max(0, depth-1)
				continue
			}
			cuts = append(cuts, i)
			for n := 1; n < len(cuts) && len(all) <= maxAlternatives; n++ {
				all = append(all, alternatives(pattern[:cuts[0]]+pattern[cuts[n-1]+1:cuts[n]]+pattern[i+1:])...)
			}
			return all
		}
	}
	return []string{pattern}
}

// crossDirectories rewrites a ** that is only part of a name, as in **.txt, so
// that it matches at any depth, as it does for Nextflow.
func crossDirectories(pattern string) string {
	names := strings.Split(pattern, "/")
	for i, name := range names {
		if name != "**" {
			names[i] = strings.Replace(name, "**", "{*,*/**/*}", 1)
		}
	}
	return strings.Join(names, "/")
}

// search finds the paths of a space that match a pattern. As in a shell, each
// name of the pattern leads through links, and ** does not.
type search struct {
	space *space
	// skipped is told of each link that might have held matches, and why.
	skipped func(p string, why any)
	found   map[string]bool
	visited int
}

// find returns the matches in order.
func (s *search) find(ctx context.Context, pattern string) ([]string, error) {
	patterns := alternatives(pattern)
	if len(patterns) > maxAlternatives {
		return nil, fmt.Errorf("its braces stand for more than %d patterns", maxAlternatives)
	}
	s.found = map[string]bool{}
	for _, pattern := range patterns {
		if err := s.below(ctx, "/", strings.Split(pattern, "/")); err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(s.found)), nil
}

// below matches the rest of a pattern from a directory on.
func (s *search) below(ctx context.Context, dir string, names []string) error {
	if len(names) == 0 {
		s.found[dir] = true
		return nil
	}
	entries, err := fs.ReadDir(s.space, dir)
	if err != nil {
		s.skipped(dir, err)
		return nil
	}
	if s.visited += len(entries) + 1; s.visited > maxDelivered {
		return fmt.Errorf("a wildcard looks at no more than %d files", maxDelivered)
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if names[0] == "**" {
		return s.anyDepth(ctx, dir, entries, names)
	}
	for _, entry := range entries {
		p := path.Join(dir, entry.Name())
		if matches(names[0], entry.Name()) && (len(names) == 1 || s.mayHoldFiles(p, entry)) {
			if err := s.below(ctx, p, names[1:]); err != nil {
				return err
			}
		}
	}
	return nil
}

// anyDepth is below for names that begin with **.
func (s *search) anyDepth(ctx context.Context, dir string, entries []fs.DirEntry, names []string) error {
	if err := s.below(ctx, dir, names[1:]); err != nil || len(names) == 1 {
		return err // A last ** matches the directory, and so all that is in it.
	}
	for _, entry := range entries {
		switch p := path.Join(dir, entry.Name()); {
		case !matches("*", entry.Name()):
		case entry.IsDir():
			if err := s.below(ctx, p, names); err != nil {
				return err
			}
		case s.mayHoldFiles(p, entry):
			s.skipped(p, "it is a link, and ** follows none")
		}
	}
	return nil
}

// mayHoldFiles reports whether an entry is a directory, or a link that is not
// known to lead to a file.
func (s *search) mayHoldFiles(p string, entry fs.DirEntry) bool {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.IsDir()
	}
	info, err := fs.Stat(s.space, p)
	return err != nil || info.IsDir()
}

// matches lets only a dot match the dot that begins a name.
func matches(pattern, name string) bool {
	if strings.HasPrefix(name, ".") && !strings.HasPrefix(strings.TrimPrefix(pattern, `\`), ".") {
		return false
	}
	matched, _ := doublestar.Match(pattern, name) // A bad pattern matches nothing.
	return matched
}
