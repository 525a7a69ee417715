package standalone

import (
	"embed"
	"fmt"
	"io/fs"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

//go:embed schema
var schema embed.FS

// migrations[n] takes a file from format n to the next. Only ever append, and
// change no step that has been released.
var migrations = []string{migration("schema/1.sql"), migration("schema/2/*.sql")}

// migration joins the files of one step, a file for each topic, in order of name.
func migration(pattern string) string {
	// The files are part of the program, so that neither call can fail.
	names, _ := fs.Glob(schema, pattern)
	var script strings.Builder
	for _, name := range names {
		statements, _ := schema.ReadFile(name)
		script.Write(statements)
		script.WriteString("\n;\n")
	}
	return script.String()
}

func checkFormat(format int64) error {
	if format < 0 || format > int64(len(migrations)) {
		return advice.Errorf("it has format %d, and this version reads formats up to %d", format, len(migrations)).
			Fix("run the newer version that wrote it")
	}
	return nil
}

// migrate brings the file to the present format, each step in a transaction.
func (db *database) migrate() error {
	format, err := queryOne[int64](db, `PRAGMA user_version`)
	if err != nil {
		return err
	}
	if err := checkFormat(format); err != nil {
		return err
	}
	for _, step := range migrations[format:] {
		format++
		// The checkpoint puts the format where readHeader looks.
		err := db.script(fmt.Sprintf(`BEGIN; %s; PRAGMA user_version = %d; COMMIT; PRAGMA wal_checkpoint(TRUNCATE)`, step, format))
		if err != nil {
			return fmt.Errorf("cannot bring it to format %d: %w", format, err)
		}
	}
	return nil
}
