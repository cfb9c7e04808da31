package history

import (
	"database/sql"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/plan"
)

// CachedPlan returns the plan that was stored under key, and its basis.
func (db *DB) CachedPlan(key string) (tasks []plan.Task, basis []byte, found bool) {
	var text []byte
	found = db.readPlans(func(conn *sql.DB) error {
		return conn.QueryRow(`SELECT tasks, basis FROM plans WHERE key = ?`, key).Scan(&text, &basis)
	})
	if !found || json.Unmarshal(text, &tasks) != nil {
		return nil, nil, false
	}
	return tasks, basis, true
}

// readPlans is read for queries of plans that may be used again, of which an older file has none.
func (db *DB) readPlans(queries func(*sql.DB) error) bool {
	return db.read(modelTables, func(conn *sql.DB) error {
		if db.unmigrated > 0 {
			return errEmpty
		}
		return queries(conn)
	})
}

// CachePlan stores a plan that succeeded. basis is the caller's record of what its author read.
func (db *DB) CachePlan(key string, tasks []plan.Task, basis []byte) {
	db.exec(`INSERT OR REPLACE INTO plans VALUES(?, ?, ?)`, key, toJSON(tasks), basis)
}

// DropPlan forgets a cached plan.
func (db *DB) DropPlan(key string) { db.exec(`DELETE FROM plans WHERE key = ?`, key) }

// toJSON gives empty text for a value that cannot be encoded, which is then never read back.
func toJSON(value any) []byte {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return []byte{}
	}
	return text
}
