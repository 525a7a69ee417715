package commands

import (
	"fmt"
	"io"
	"os"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/taskfile"
)

// fileSource is the task file that --file names.
func (o *submitOptions) fileSource(stdin io.Reader) source {
	name := inputName(o.file)
	return source{file: name, entries: func(yield func(entry, error) bool) {
		file, err := openInput(o.file, stdin)
		if err != nil {
			yield(entry{}, fmt.Errorf("cannot read tasks: %w", err))
			return
		}
		defer func() { _ = file.Close() }()
		for line, err := range taskfile.Tasks(file, o.cautions.about(name)) {
			if err != nil {
				yield(entry{}, badFile(name, err))
				return
			}
			if !yield(entry{o.request(line), line.Line}, nil) {
				return
			}
		}
	}}
}

// openInput opens a file, or standard input if the path is "-".
func openInput(path string, stdin io.Reader) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(stdin), nil
	}
	return os.Open(path)
}

// inputName is what messages call the file that openInput opens.
func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}
