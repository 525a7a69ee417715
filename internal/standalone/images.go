package standalone

import "path/filepath"

// ImagesDir returns where the store's tasks keep container images.
func (s *Store) ImagesDir() string { return filepath.Join(s.shared.Path, "images") }
