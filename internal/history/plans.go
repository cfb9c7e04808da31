package history

import (
	"database/sql"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/plan"
)

// CachedPlan returns the plan that was stored under key.
func (db *DB) CachedPlan(key string) ([]plan.Task, bool) {
	var text []byte
	var tasks []plan.Task
	found := db.read(modelTables, func(conn *sql.DB) error {
		return conn.QueryRow(`SELECT tasks FROM plans WHERE key = ?`, key).Scan(&text)
	})
	if !found || json.Unmarshal(text, &tasks) != nil {
		return nil, false
	}
	return tasks, true
}

// CachePlan stores a plan that succeeded.
func (db *DB) CachePlan(key string, tasks []plan.Task) {
	db.exec(`INSERT OR REPLACE INTO plans VALUES(?, ?)`, key, toJSON(tasks))
}

// DropPlan forgets a cached plan.
func (db *DB) DropPlan(key string) { db.exec(`DELETE FROM plans WHERE key = ?`, key) }

// toJSON gives empty text for a value that cannot be encoded, which is then never read back.
func toJSON(value any) []byte {
	text, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return []byte{}
	}
	return text
}
