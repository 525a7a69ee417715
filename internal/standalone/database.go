package standalone

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"syscall"

	"modernc.org/sqlite"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// maxStatements bounds the cache of prepared statements.
const maxStatements = 200

// database is the one connection to the file. It is not for concurrent use.
// Its calls take no context, since an interrupted statement can end a
// transaction that other callers share.
type database struct {
	pool       *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	// backups holds those under way, which must end before the connection does.
	backups map[*sqlite.Backup]bool
	// file is for reading the header. Closing it would drop SQLite's lock.
	file *os.File
	info fs.FileInfo
	// session is the one in the header.
	session int32
}

// openDatabase creates the file, private, if there is none. It refuses a newer
// format before SQLite, which tidies whatever it opens, has seen the file.
func openDatabase(path string, volatile bool) (_ *database, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = file.Close()
		}
	}()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	h, err := readHeader(file)
	if err != nil {
		return nil, err
	}
	pool, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path}).String())
	if err != nil {
		return nil, err
	}
	conn, err := pool.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	db := &database{
		pool: pool, conn: conn, file: file, info: info, session: h.session,
		statements: map[string]*sql.Stmt{}, backups: map[*sqlite.Backup]bool{},
	}
	synchronous := "FULL"
	if volatile {
		synchronous = "OFF"
	}
	// With an exclusive lock taken first, SQLite keeps the log's index in its own
	// memory, so that the write-ahead log is safe on NFS.
	err = db.script(`PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = ` + synchronous + `;
		PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608;
		PRAGMA cache_size = -16384; PRAGMA temp_store = MEMORY`)
	if err != nil {
		_ = db.close()
		if isDamage(err) {
			return nil, damaged(err)
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return db, nil
}

// header is what the start of the file says. SQLite keeps two numbers there for
// its user: user_version has the format, and application_id the session.
type header struct {
	format  int64
	session int32
}

const (
	formatOffset, sessionOffset = 60, 68
	// backupSession marks a file that must be restored before it is served.
	backupSession int32 = -1
)

// readHeader returns the zero header for an empty file.
func readHeader(f *os.File) (header, error) {
	var start [100]byte
	switch n, err := f.ReadAt(start[:], 0); {
	case err != nil && !errors.Is(err, io.EOF):
		return header{}, err
	case n == 0:
		return header{}, nil
	case n < len(start) || string(start[:16]) != "SQLite format 3\x00":
		return header{}, advice.Errorf("%s is not a queue's database", f.Name()).
			Fix("%s; or move it and %s away to start a new queue", restoreHint, markFile)
	}
	h := header{int64(binary.BigEndian.Uint32(start[formatOffset:])), int32(binary.BigEndian.Uint32(start[sessionOffset:]))}
	return h, checkFormat(h.format)
}

// setSession checkpoints the log, so that the header itself has the new session.
func (db *database) setSession(session int32) error {
	err := db.script(fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA wal_checkpoint(TRUNCATE)`, session))
	if err == nil {
		db.session = session
	}
	return err
}

func (db *database) inode() uint64 { return db.info.Sys().(*syscall.Stat_t).Ino }

func (db *database) close() error {
	for backup := range db.backups {
		_ = db.endBackup(backup) // Its maker learns that it has ended.
	}
	db.forgetStatements()
	return errors.Join(db.conn.Close(), db.pool.Close(), db.file.Close())
}

func (db *database) forgetStatements() {
	for _, statement := range db.statements {
		_ = statement.Close()
	}
	clear(db.statements)
}

func (db *database) prepare(query string) (*sql.Stmt, error) {
	if statement, ok := db.statements[query]; ok {
		return statement, nil
	}
	if len(db.statements) >= maxStatements {
		db.forgetStatements()
	}
	statement, err := db.conn.PrepareContext(context.Background(), query)
	if err == nil {
		db.statements[query] = statement
	}
	return statement, err
}

// script runs statements that are not worth keeping prepared.
func (db *database) script(statements string) error {
	_, err := db.conn.ExecContext(context.Background(), statements)
	return err
}

func (db *database) exec(query string, args ...any) error {
	statement, err := db.prepare(query)
	if err == nil {
		_, err = statement.Exec(args...)
	}
	return err
}

// queryRows returns a value for each row, scanned into the places that fields gives.
func queryRows[T any](db *database, fields func(*T) []any, query string, args ...any) ([]T, error) {
	statement, err := db.prepare(query)
	if err != nil {
		return nil, err
	}
	rows, err := statement.Query(args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var all []T
	for rows.Next() {
		var v T
		if err := rows.Scan(fields(&v)...); err != nil {
			return nil, err
		}
		all = append(all, v)
	}
	return all, rows.Err()
}

// queryColumn returns the one column of each row.
func queryColumn[T any](db *database, query string, args ...any) ([]T, error) {
	return queryRows(db, func(v *T) []any { return []any{v} }, query, args...)
}

// queryOne returns the one column of the first row, or [sql.ErrNoRows].
func queryOne[T any](db *database, query string, args ...any) (v T, err error) {
	all, err := queryColumn[T](db, query, args...)
	if err != nil {
		return v, err
	} else if len(all) == 0 {
		return v, sql.ErrNoRows
	}
	return all[0], nil
}
