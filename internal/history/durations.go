package history

import (
	"database/sql"
	"encoding/binary"
	"errors"
	"iter"
	"maps"
	"time"

	"example.com/dagrun/plan"
)

const selectDurations = `SELECT tasks FROM durations WHERE scope = ?`

// Durations returns how long the tasks of a plan usually take.
func (db *DB) Durations(scope string) map[string]time.Duration {
	var blob []byte
	if !db.read(runTables, func(conn *sql.DB) error { return conn.QueryRow(selectDurations, db.key(scope)).Scan(&blob) }) {
		return nil
	}
	count := 0
	for range unpackDurations(blob) {
		count++
	}
	durations := make(map[string]time.Duration, count)
	maps.Insert(durations, unpackDurations(blob))
	return durations
}

// SaveDurations averages each task's stored duration with the measured one.
func (db *DB) SaveDurations(scope string, measured map[string]time.Duration) {
	if len(measured) == 0 {
		return
	}
	_ = db.write(runTables, func(tx *sql.Tx) error {
		var old []byte
		if err := tx.QueryRow(selectDurations, scope).Scan(&old); err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		_, err := tx.Exec(`INSERT OR REPLACE INTO durations VALUES(?, ?)`, scope, mergeDurations(old, measured))
		return err
	})
}

// mergeDurations puts the tasks that ran first, so that the limit drops those that have not run for longest.
func mergeDurations(old []byte, measured map[string]time.Duration) []byte {
	unseen, room := maps.Clone(measured), plan.MaxTasks-len(measured)
	merged := make([]byte, 0, len(old))
	var rest []byte
	for id, took := range unpackDurations(old) {
		if now, ran := unseen[id]; ran {
			merged = packDuration(merged, id, took+(max(now, 0)-took)/2)
			delete(unseen, id)
		} else if room--; room >= 0 {
			rest = packDuration(rest, id, took)
		}
	}
	for id, took := range unseen {
		merged = packDuration(merged, id, max(took, 0))
	}
	return append(merged, rest...)
}

func packDuration(blob []byte, id string, took time.Duration) []byte {
	blob = binary.AppendUvarint(blob, uint64(len(id)))
	return binary.AppendUvarint(append(blob, id...), uint64(took))
}

// unpackDurations stops at the first corrupt entry.
func unpackDurations(blob []byte) iter.Seq2[string, time.Duration] {
	return func(yield func(string, time.Duration) bool) {
		text := string(blob) // one copy, which every id is a part of
		for at := 0; at < len(blob); {
			size, n := binary.Uvarint(blob[at:])
			at += n
			if n <= 0 || size > uint64(len(blob)-at) {
				return
			}
			id := text[at : at+int(size)]
			took, n := binary.Uvarint(blob[at+len(id):])
			at += len(id) + n
			if n <= 0 || time.Duration(took) < 0 || !yield(id, time.Duration(took)) {
				return
			}
		}
	}
}
