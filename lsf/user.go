package lsf

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
)

// currentUser returns the login name of this process's user.
func currentUser() (string, error) {
	uid := strconv.Itoa(os.Getuid())
	if u, err := user.LookupId(uid); err == nil {
		return u.Username, nil
	}
	// A static binary reads only /etc/passwd, and cluster accounts tend to
	// live in LDAP. $USER is no substitute: su and sudo may leave it stale,
	// and listing the wrong user's jobs would make ours look gone.
	name, err := exec.Command("id", "-un").Output()
	if err != nil {
		return "", fmt.Errorf("cannot find the name of user %s, who would own the LSF jobs: id -un: %w", uid, err)
	}
	return strings.TrimSpace(string(name)), nil
}
