// Package proctree reads Linux's tree of processes from /proc.
package proctree

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Children returns the children of a process, or none if it is gone.
func Children(pid int) []int {
	var pids []int
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		for field := range strings.FieldsSeq(string(data)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

// Tree returns a process and all its descendants.
func Tree(pid int) []int {
	pids := []int{pid}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, Children(pids[i])...)
	}
	return pids
}

// Resident returns the bytes that a process and its descendants hold in memory.
func Resident(pid int) int64 {
	var total int64
	for _, pid := range Tree(pid) {
		total += OwnResident(pid)
	}
	return total
}

// OwnResident returns the bytes that one process holds in memory, or zero if it is gone.
func OwnResident(pid int) int64 {
	var size, pages int64
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if _, err := fmt.Sscan(string(data), &size, &pages); err != nil {
		return 0
	}
	return pages * int64(os.Getpagesize())
}
