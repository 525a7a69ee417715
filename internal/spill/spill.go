// Package spill holds bytes that may be too many for memory.
package spill

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
)

// inMemory is the most that a Buffer holds without a file.
const inMemory = 1 << 20

// Buffer is written once, and can then be read any number of times. What does
// not fit in memory goes to a private file that has no name, so that nothing is
// left if the process is killed.
type Buffer struct {
	// Dir is where the file is made: by default, the directory for temporary files.
	Dir string

	memory []byte
	file   *os.File
	toFile *bufio.Writer
	size   int64
}

// Write implements [io.Writer].
func (b *Buffer) Write(p []byte) (int, error) {
	b.size += int64(len(p))
	if b.size <= inMemory {
		b.memory = append(b.memory, p...)
		return len(p), nil
	}
	if b.file == nil {
		if err := b.moveToFile(); err != nil {
			return 0, noRoom(err)
		}
	}
	n, err := b.toFile.Write(p)
	return n, noRoom(err)
}

func (b *Buffer) moveToFile() (err error) {
	if b.file, err = os.CreateTemp(b.Dir, ".spill-"); err != nil {
		return err
	}
	b.toFile = bufio.NewWriterSize(b.file, 64<<10)
	if err := os.Remove(b.file.Name()); err != nil {
		return err
	}
	_, err = b.toFile.Write(b.memory)
	b.memory = nil
	return err
}

// Size returns how many bytes have been written.
func (b *Buffer) Size() int64 { return b.size }

// Contents returns all that has been written. It is good until Close.
func (b *Buffer) Contents() (*io.SectionReader, error) {
	if b.file == nil {
		return io.NewSectionReader(bytes.NewReader(b.memory), 0, b.size), nil
	}
	return io.NewSectionReader(b.file, 0, b.size), noRoom(b.toFile.Flush())
}

// Close frees the file, if there is one.
func (b *Buffer) Close() {
	if b.file != nil {
		_ = b.file.Close() // Nobody will read it again.
	}
}

func noRoom(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write a temporary file: %w", err)
}
