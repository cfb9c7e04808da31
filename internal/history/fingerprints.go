package history

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
)

// Fingerprint is the record of a task's last success. History does not interpret it.
type Fingerprint struct {
	Task, Record string
	// Replaces, if set, makes the save a compare-and-swap against that record.
	Replaces string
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
			`SELECT task, record FROM fingerprints WHERE scope = ?`, scope)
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
		save, err := tx.Prepare(`INSERT OR REPLACE INTO fingerprints SELECT ?1, ?2, ?3
			WHERE coalesce(length(?4), 0) = 0 OR ?4 = (SELECT record FROM fingerprints WHERE scope = ?1 AND task = ?2)`)
		if err != nil {
			return err
		}
		defer save.Close()
		for _, p := range prints {
			if _, err := save.Exec(scope, p.Task, []byte(p.Record), []byte(p.Replaces)); err != nil {
				return err
			}
		}
		return nil
	})
}

// DropFingerprints empties records, so that they are gone even if the process is killed next.
// If the database cannot be changed, a file beside it marks all its records as not to be trusted.
// An error means that not even that could be written.
func (db *DB) DropFingerprints(scope string, tasks ...string) error {
	err := db.write(runTables, func(tx *sql.Tx) error {
		for _, task := range tasks {
			if _, err := tx.Exec(`INSERT OR REPLACE INTO fingerprints VALUES(?, ?, x'')`, scope, task); err != nil {
				return err
			}
		}
		return nil
	})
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
