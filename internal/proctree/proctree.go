// Package proctree reads Linux's tree of processes from /proc.
package proctree

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/internal/plainfile"
)

// Children returns the children of a process, or none if it is gone.
func Children(pid int) []int {
	dir, err := plainfile.Open(fmt.Sprintf("/proc/%d/task", pid), os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer func() { _ = dir.Close() }()
	threads, _ := dir.Readdirnames(0)
	var pids []int
	for _, thread := range threads {
		for field := range strings.FieldsSeq(read(dir.Name() + "/" + thread + "/children")) {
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
		total += residentIn(read(fmt.Sprintf("/proc/%d/statm", pid)))
	}
	return total
}

// ownSizes stays open, since a worker reads it after each task.
var ownSizes = sync.OnceValues(func() (*os.File, error) { return plainfile.Open("/proc/self/statm", os.O_RDONLY) })

// OwnResident returns the bytes that this process alone holds in memory, or zero if /proc does not tell.
func OwnResident() int64 {
	file, err := ownSizes()
	if err != nil {
		return 0
	}
	var sizes [128]byte
	n, _ := syscall.Pread(int(file.Fd()), sizes[:], 0)
	return residentIn(string(sizes[:max(n, 0)]))
}

// residentIn takes the text of a statm file, whose second number is the resident pages.
func residentIn(sizes string) int64 {
	_, rest, _ := strings.Cut(sizes, " ")
	field, _, _ := strings.Cut(rest, " ")
	pages, _ := strconv.ParseInt(field, 10, 64)
	return pages * int64(os.Getpagesize())
}

// read returns nothing for a process that is gone.
func read(path string) string {
	file, err := plainfile.Open(path, os.O_RDONLY)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(file)
	return string(text)
}
