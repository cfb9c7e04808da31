// Package history stores what outlives a run in one SQLite file: durations, fingerprints, cached plans, and the
// outcomes of a model's plans and repairs. If the file cannot be used, it warns once and acts as if it were empty.
// In a program that does not import the driver, modernc.org/sqlite, it does so with no warning.
package history

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"example.com/dagrun/internal/journal"
)

const fileName, driver = "history.db", "sqlite"

// Available reports whether this program links the driver.
func Available() bool { return slices.Contains(sql.Drivers(), driver) }

// Options say how a DB is opened.
type Options struct {
	// ReadOnly creates and changes nothing.
	ReadOnly bool
	// Warn is told why history was set aside or cannot be used. It must not call the DB.
	Warn func(string)
}

// DB is the history of one state folder. It is safe for concurrent use, also by several processes.
type DB struct {
	path    string
	options Options
	// busyTimeout is how long to wait for another process to finish its transaction.
	busyTimeout time.Duration

	mu   sync.Mutex
	conn *sql.DB
	// file is the one that conn has open. Another process may have set it aside since.
	file fs.FileInfo
	// hasModelTables means that the model tables are known to exist.
	hasModelTables bool
	// unmigrated is the version of an older file that is only being read, and otherwise 0.
	unmigrated int
	// connections counts the opens. generation is the latest Generation, which holds while the file looks like seen.
	connections, generation int64
	seen                    fs.FileInfo
	// off is the error that disabled history.
	off error
}

// errEmpty says that what was asked for has never been written.
var errEmpty = errors.New("history is empty")

// Open returns the history in a state folder. The file is opened on first use, and made on the first write.
func Open(dir string, options Options) *DB {
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	path, err := filepath.Abs(filepath.Join(dir, fileName))
	if !Available() {
		err = errors.ErrUnsupported
	}
	return &DB{path: path, options: options, busyTimeout: 5 * time.Second, off: err}
}

// Close closes the database. No write is pending.
func (db *DB) Close() {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.disconnect()
	db.off = fs.ErrClosed
}

// read runs queries, and reports whether they succeeded. They may be run twice.
func (db *DB) read(need tables, queries func(*sql.DB) error) bool {
	return db.use(need, false, queries) == nil
}

// write makes changes in one transaction, which may be run twice.
func (db *DB) write(need tables, changes func(*sql.Tx) error) error {
	if db.options.ReadOnly {
		return nil
	}
	return db.use(need, true, func(conn *sql.DB) error { return transact(conn, changes) })
}

// writeDurably is write, and waits for the disk.
func (db *DB) writeDurably(need tables, changes func(*sql.Tx) error) error {
	if db.options.ReadOnly {
		return nil
	}
	return db.use(need, true, func(conn *sql.DB) error {
		if _, err := conn.Exec(`PRAGMA synchronous = EXTRA`); err != nil {
			return err
		}
		err := transact(conn, changes)
		_, reset := conn.Exec(`PRAGMA synchronous = OFF`)
		return errors.Join(err, reset)
	})
}

// exec runs one statement on the model tables. A failure is only warned of.
func (db *DB) exec(statement string, args ...any) {
	_ = db.write(modelTables, func(tx *sql.Tx) error {
		_, err := tx.Exec(statement, args...)
		return err
	})
}

func transact(conn *sql.DB, changes func(*sql.Tx) error) error {
	tx, err := conn.Begin()
	if err != nil {
		return err
	}
	if err := changes(tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

// each runs a query, and calls visit after it has put each row into columns.
func each(conn *sql.DB, columns []any, visit func(), query string, args ...any) error {
	rows, err := conn.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

func (db *DB) use(need tables, create bool, work func(*sql.DB) error) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	for retried := false; db.off == nil; retried = true {
		err := db.connect(need, create)
		if err == nil {
			err = work(db.conn)
		}
		if err == nil || errors.Is(err, errEmpty) || errors.Is(err, sql.ErrNoRows) {
			return err
		}
		db.disconnect()
		if retried || !db.replaced() && !db.setAside(err) {
			db.off = err
			db.options.Warn(fmt.Sprintf("going on without the history in %s: %v", db.path, err))
		}
	}
	return db.off
}

func (db *DB) connect(need tables, create bool) error {
	if db.conn == nil {
		if err := db.open(create); err != nil {
			db.disconnect()
			return err
		}
	}
	if need == modelTables && !db.hasModelTables {
		if err := ensureModelTables(db.conn, create); err != nil {
			return err
		}
		db.hasModelTables = true
	}
	return nil
}

func (db *DB) open(create bool) (err error) {
	if db.file, err = os.Stat(db.path); errors.Is(err, fs.ErrNotExist) {
		if !create {
			return errEmpty
		}
		db.file, err = createPrivate(db.path)
	}
	if err != nil {
		return err
	}
	mode := "rw"
	if db.options.ReadOnly {
		mode = "ro"
	}
	// The rollback journal makes a killed process harmless. Only a power loss needs fsync, and few changes are worth the wait.
	address := url.URL{Scheme: "file", Path: filepath.ToSlash(db.path), OmitHost: true,
		RawQuery: "mode=" + mode + "&_txlock=immediate&_busy_timeout=" + strconv.FormatInt(db.busyTimeout.Milliseconds(), 10) + "&_synchronous=OFF"}
	if db.conn, err = sql.Open(driver, address.String()); err != nil {
		return err
	}
	db.conn.SetMaxOpenConns(1)
	db.connections++
	return db.ensureRunTables(create)
}

// createPrivate makes the file itself, because SQLite would let everyone read it.
func createPrivate(path string) (fs.FileInfo, error) {
	if err := (journal.Store{Dir: filepath.Dir(path)}).Prepare(); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.Stat(path)
}

func (db *DB) disconnect() {
	if db.conn != nil {
		_ = db.conn.Close()
	}
	db.conn, db.hasModelTables = nil, false
}

// replaced reports whether the file that was opened is no longer the one at the path.
func (db *DB) replaced() bool {
	now, err := os.Stat(db.path)
	return db.file != nil && (err != nil || !os.SameFile(db.file, now))
}

// sqliteError is an error of the driver, with one of SQLite's result codes.
type sqliteError interface {
	error
	Code() int
}

const codeCorrupt, codeNotADatabase = 11, 26

// setAside renames the file if cause says that it is damaged, and reports whether it is out of the way.
func (db *DB) setAside(cause error) bool {
	failure, ok := errors.AsType[sqliteError](cause)
	if !ok || db.options.ReadOnly {
		return false
	}
	if code := failure.Code() & 0xff; code != codeCorrupt && code != codeNotADatabase {
		return false
	}
	aside := db.path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000000")
	if err := os.Rename(db.path, aside); err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	db.options.Warn(fmt.Sprintf("the history database was damaged (%v); it is now %s, and a new one takes its place", cause, aside))
	return true
}
