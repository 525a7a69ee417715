package standalone

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"

	_ "modernc.org/sqlite" // The driver.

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
}

func openDatabase(path string, volatile bool) (*database, error) {
	if err := checkHeader(path); err != nil {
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
	db := &database{pool: pool, conn: conn, statements: map[string]*sql.Stmt{}}
	synchronous := "FULL"
	if volatile {
		synchronous = "OFF"
	}
	// With an exclusive lock taken first, SQLite keeps the log's index in its own
	// memory, so that the write-ahead log is safe on NFS.
	err = db.script(`PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = ` + synchronous + `;
		PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608;
		PRAGMA cache_size = -16384; PRAGMA temp_store = MEMORY`)
	if err == nil {
		err = db.migrate()
	}
	if err != nil {
		_ = db.close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return db, nil
}

// checkHeader creates the file, private, if there is none. It refuses a newer
// format before SQLite, which tidies whatever it opens, has seen the file.
func checkHeader(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	var header [64]byte
	switch n, err := io.ReadFull(f, header[:]); {
	case n == 0 && errors.Is(err, io.EOF):
		return nil
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case string(header[:16]) != "SQLite format 3\x00":
		return advice.Errorf("%s is not a queue's database", path).Fix("restore it, or move it away to start afresh")
	}
	return checkFormat(int64(binary.BigEndian.Uint32(header[60:])))
}

func (db *database) close() error {
	db.forgetStatements()
	return errors.Join(db.conn.Close(), db.pool.Close())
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
