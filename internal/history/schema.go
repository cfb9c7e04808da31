package history

import (
	"database/sql"
	"errors"
	"fmt"
	"strconv"
)

// version is the format of the database, kept in its user_version.
const version = 1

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
CREATE TABLE IF NOT EXISTS plans(key TEXT PRIMARY KEY, tasks BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS goals(id INTEGER PRIMARY KEY, succeeded INTEGER NOT NULL, size INTEGER NOT NULL,
	detail TEXT NOT NULL, strategy TEXT NOT NULL, replans INTEGER NOT NULL, tokens INTEGER NOT NULL, took INTEGER NOT NULL,
	text TEXT NOT NULL, tools BLOB NOT NULL, tasks BLOB NOT NULL);
CREATE VIRTUAL TABLE IF NOT EXISTS goal_words USING fts5(words, content='');
CREATE TABLE IF NOT EXISTS failures(signature TEXT PRIMARY KEY, action TEXT NOT NULL, example TEXT NOT NULL, count INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS repairs(signature TEXT PRIMARY KEY, tried INTEGER NOT NULL, helped INTEGER NOT NULL,
	misses INTEGER NOT NULL, last_tried INTEGER NOT NULL, patch BLOB);
`

func ensureRunTables(conn *sql.DB, create bool) error {
	if err := checkVersion(conn.QueryRow); !errors.Is(err, errEmpty) || !create {
		return err
	}
	return transact(conn, func(tx *sql.Tx) error {
		if err := checkVersion(tx.QueryRow); !errors.Is(err, errEmpty) {
			return err // another process was first
		}
		var foreign bool
		if err := tx.QueryRow(`SELECT count(*) > 0 FROM sqlite_schema`).Scan(&foreign); err != nil {
			return err
		} else if foreign {
			return errors.New("it belongs to another program; set DAGRUN_STATE_DIR to a folder of dagrun's own")
		}
		_, err := tx.Exec(runSchema + "PRAGMA user_version = " + strconv.Itoa(version))
		return err
	})
}

func checkVersion(query func(string, ...any) *sql.Row) error {
	var found int
	switch err := query(`PRAGMA user_version`).Scan(&found); {
	case err != nil:
		return err
	case found > version:
		return fmt.Errorf("it is version %d, and this dagrun reads up to version %d; upgrade dagrun", found, version)
	case found < version:
		return errEmpty
	}
	return nil
}

func ensureModelTables(conn *sql.DB, create bool) error {
	var exist bool
	if err := conn.QueryRow(`SELECT count(*) FROM sqlite_schema WHERE name = 'plans'`).Scan(&exist); err != nil || exist {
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
