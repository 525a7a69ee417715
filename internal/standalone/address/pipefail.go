package address

import (
	"os"
	"path/filepath"
)

// pipefailFile exists while the service's settings ask for pipefail. That is how
// submit, which is seldom given those settings, comes to know.
const pipefailFile = "pipefail"

// AnnouncePipefail records whether the holder of dir wants shell commands run with pipefail.
func AnnouncePipefail(dir string, on bool) error {
	path := filepath.Join(dir, pipefailFile)
	if !on {
		return remove(path)
	}
	return os.WriteFile(path, nil, 0o600)
}

// Pipefail reports what the last holder of dir announced.
func Pipefail(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, pipefailFile))
	return err == nil
}
