package history

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"
)

// Fingerprint is the record of a task's last success, in a form that only its writer knows.
type Fingerprint struct {
	Task, Record string
	// Replaces, if set, is the record that must still be there for this one to be saved.
	// OrDrop empties any other, and saves this one also if the task has none, as when the file was deleted meanwhile.
	Replaces string
	OrDrop   bool
}

// Lookup returns the record of one task, and whether it has ever had one.
func (db *DB) Lookup(scope, task string) (record string, found bool) {
	found = db.clearDistrusted() && db.read(runTables, func(conn *sql.DB) error {
		return conn.QueryRow(`SELECT record FROM fingerprints WHERE scope = ? AND task = ?`, db.key(scope), task).Scan(&record)
	})
	return record, found
}

// Generation returns a number that changes when another process writes. While the file looks untouched, that costs one stat.
func (db *DB) Generation() int64 {
	const tick = 2100 * time.Millisecond // the coarsest clock of a file system
	info, err := os.Stat(db.path)
	db.mu.Lock()
	seen, generation := db.seen, db.generation
	db.mu.Unlock()
	if err == nil && seen != nil && os.SameFile(info, seen) && info.ModTime().Equal(seen.ModTime()) {
		return generation
	}
	settled := err == nil && (time.Since(info.ModTime()) > tick || info.ModTime().Nanosecond() != 0 && time.Since(info.ModTime()) > 20*time.Millisecond)
	if !db.read(runTables, func(conn *sql.DB) error {
		err := conn.QueryRow(`PRAGMA data_version`).Scan(&generation)
		generation += db.connections << 32
		db.seen, db.generation = nil, generation
		if settled && err == nil {
			db.seen = info
		}
		return err
	}) {
		return -1
	}
	return generation
}

// Fingerprints returns the records of a plan by task.
func (db *DB) Fingerprints(scope string) map[string]string {
	if !db.clearDistrusted() {
		return nil
	}
	var records map[string]string
	var task, record string
	if !db.read(runTables, func(conn *sql.DB) error {
		records = map[string]string{}
		return each(conn, []any{&task, &record}, func() { records[task] = record },
			`SELECT task, record FROM fingerprints WHERE scope = ?`, db.key(scope))
	}) {
		return nil
	}
	return records
}

// SaveFingerprints stores records in one transaction.
func (db *DB) SaveFingerprints(scope string, prints []Fingerprint) {
	if len(prints) == 0 {
		return
	}
	_ = db.write(runTables, func(tx *sql.Tx) error {
		save, err := tx.Prepare(`INSERT INTO fingerprints SELECT ?1, ?2, ?3
			WHERE coalesce(length(?4), 0) = 0 OR ?5 OR EXISTS(SELECT 1 FROM fingerprints WHERE scope = ?1 AND task = ?2)
			ON CONFLICT DO UPDATE SET record = CASE WHEN coalesce(length(?4), 0) = 0 OR record = ?4 THEN ?3 WHEN ?5 THEN x'' ELSE record END`)
		if err != nil {
			return err
		}
		defer save.Close()
		for _, p := range prints {
			if _, err := save.Exec(scope, p.Task, []byte(p.Record), []byte(p.Replaces), p.OrDrop); err != nil {
				return err
			}
		}
		return nil
	})
}

// MarkBegun puts a mark in place of a task's record. It survives a kill and, if durable, a power loss.
func (db *DB) MarkBegun(scope, task, mark string, durable bool) error {
	return db.invalidate(durable, func(tx *sql.Tx) error {
		_, err := tx.Exec(`INSERT OR REPLACE INTO fingerprints VALUES(?, ?, ?)`, scope, task, []byte(mark))
		return err
	})
}

// DropFingerprints empties the records of tasks and of their parts, so that they are gone even if the power fails next.
func (db *DB) DropFingerprints(scope string, tasks ...string) error {
	return db.invalidate(true, func(tx *sql.Tx) error {
		for _, task := range tasks {
			// The id of a part goes on with "#", "/" or "[". Each pair of bounds holds the ids with one start.
			for _, bounds := range [...][2]string{{"", "\x01"}, {"#", "$"}, {"/", "0"}, {"[", "\\"}} {
				const drop = `UPDATE fingerprints SET record = x'' WHERE scope = ? AND task >= ? AND task < ?`
				if _, err := tx.Exec(drop, scope, task+bounds[0], task+bounds[1]); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// invalidate makes a change that must not be lost. If the database cannot be changed, a file beside it marks
// all its records as not to be trusted. An error means that not even that could be written.
func (db *DB) invalidate(durable bool, change func(*sql.Tx) error) error {
	write := db.write
	if durable {
		write = db.writeDurably
	}
	err := write(runTables, change)
	if err == nil {
		return nil
	}
	if _, err := os.Stat(db.path); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err := os.WriteFile(db.distrustPath(), nil, 0o600); err != nil {
		return fmt.Errorf("cannot clear the record of the last success (%w); free some space, or set DAGRUN_STATE_DIR to a folder that you can write to", err)
	}
	return nil
}

func (db *DB) distrustPath() string { return db.path + ".distrusted" }

// clearDistrusted deletes the records if they are marked, and reports whether those in the database can be believed.
func (db *DB) clearDistrusted() bool {
	if _, err := os.Stat(db.distrustPath()); errors.Is(err, os.ErrNotExist) {
		return true
	}
	return !db.options.ReadOnly && db.write(runTables, func(tx *sql.Tx) error {
		_, err := tx.Exec(`DELETE FROM fingerprints`)
		return err
	}) == nil && os.Remove(db.distrustPath()) == nil
}
