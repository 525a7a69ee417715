//go:build !linux

package lsf

import "syscall"

// Only Linux signals a process when its parent dies. Elsewhere, the guard in
// runProcess still covers bsub.
func groupThatDiesWithUs() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true}
}
