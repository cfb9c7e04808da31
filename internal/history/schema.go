package history

import (
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// version is the format of the database, kept in its user_version.
const version = 3

// tables names a part of the schema. SQLite parses all of it on every open,
// so the part for models is made only once a model is used.
type tables int

const (
	runTables tables = iota
	modelTables
)

const runSchema = `
CREATE TABLE durations(scope TEXT PRIMARY KEY, tasks BLOB NOT NULL);
CREATE TABLE fingerprints(scope TEXT, task TEXT, record BLOB NOT NULL, PRIMARY KEY(scope, task)) WITHOUT ROWID;
`

const modelSchema = `
CREATE TABLE IF NOT EXISTS plans(key TEXT PRIMARY KEY, tasks BLOB NOT NULL, basis BLOB);
CREATE TABLE IF NOT EXISTS goals(id INTEGER PRIMARY KEY, succeeded INTEGER NOT NULL, size INTEGER NOT NULL,
	detail TEXT NOT NULL, strategy TEXT NOT NULL, replans INTEGER NOT NULL, tokens INTEGER NOT NULL, took INTEGER NOT NULL,
	text TEXT NOT NULL, tools BLOB NOT NULL, tasks BLOB NOT NULL, basis BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS goal_words USING fts5(words, content='');
CREATE TABLE IF NOT EXISTS failures(signature TEXT PRIMARY KEY, action TEXT NOT NULL, example TEXT NOT NULL, count INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS repairs(signature TEXT PRIMARY KEY, tried INTEGER NOT NULL, helped INTEGER NOT NULL,
	misses INTEGER NOT NULL, last_tried INTEGER NOT NULL, patch BLOB);
`

func (db *DB) ensureRunTables(create bool) error {
	found, err := readVersion(db.conn.QueryRow)
	db.unmigrated = 0
	if db.options.ReadOnly && found < version {
		db.unmigrated = found
	}
	switch {
	case err != nil || found == version || db.unmigrated > 0:
		return err
	case found == 0 && !create:
		return errEmpty
	}
	return transact(db.conn, func(tx *sql.Tx) error {
		switch found, err = readVersion(tx.QueryRow); {
		case err != nil || found == version: // another process was first
			return err
		case found == 0:
			err = createRunTables(tx)
		default:
			err = db.migrate(tx, found)
		}
		if err == nil {
			_, err = tx.Exec("PRAGMA user_version = " + strconv.Itoa(version))
		}
		return err
	})
}

func createRunTables(tx *sql.Tx) error {
	var foreign bool
	if err := tx.QueryRow(`SELECT count(*) > 0 FROM sqlite_schema`).Scan(&foreign); err != nil {
		return err
	} else if foreign {
		return errors.New("it belongs to another program; set DAGRUN_STATE_DIR to a folder of dagrun's own")
	}
	_, err := tx.Exec(runSchema)
	return err
}

func (db *DB) migrate(tx *sql.Tx, from int) error {
	if from == 1 {
		if err := db.relateScopes(tx); err != nil {
			return err
		}
	}
	exist, err := hasModelTables(tx.QueryRow)
	if err != nil || !exist {
		return err
	}
	// Earlier versions did not record whether a plan left a gap, so none of theirs is used again. The goals still count in Stats.
	_, err = tx.Exec(`DELETE FROM plans; ALTER TABLE plans ADD COLUMN basis BLOB; ALTER TABLE goals ADD COLUMN basis BLOB`)
	return err
}

// relateScopes turns the absolute scopes of version 1 into those of journal.Store.Scope.
func (db *DB) relateScopes(tx *sql.Tx) error {
	for _, table := range []string{"durations", "fingerprints"} {
		rename := `UPDATE OR REPLACE ` + table + ` SET scope = substr(scope, length(?1) + 1) WHERE substr(scope, 1, length(?1)) = ?1`
		if _, err := tx.Exec(rename, db.root()); err != nil {
			return err
		}
	}
	return nil
}

// root is the folder that scopes are relative to, with a separator at its end.
func (db *DB) root() string {
	return strings.TrimSuffix(filepath.Dir(filepath.Dir(db.path)), string(filepath.Separator)) + string(filepath.Separator)
}

// key returns a scope as the open file has it.
func (db *DB) key(scope string) string {
	if db.unmigrated == 1 && scope != "" && !filepath.IsAbs(scope) {
		return db.root() + scope
	}
	return scope
}

func readVersion(query func(string, ...any) *sql.Row) (found int, err error) {
	err = query(`PRAGMA user_version`).Scan(&found)
	if found > version {
		err = fmt.Errorf("it is version %d, and this dagrun reads up to version %d; upgrade dagrun", found, version)
	}
	return found, err
}

func hasModelTables(query func(string, ...any) *sql.Row) (exist bool, err error) {
	err = query(`SELECT count(*) FROM sqlite_schema WHERE name = 'plans'`).Scan(&exist)
	return exist, err
}

func ensureModelTables(conn *sql.DB, create bool) error {
	if exist, err := hasModelTables(conn.QueryRow); err != nil || exist {
		return err
	}
	if !create {
		return errEmpty
	}
	return transact(conn, func(tx *sql.Tx) error {
		_, err := tx.Exec(modelSchema)
		return err
	})
}
