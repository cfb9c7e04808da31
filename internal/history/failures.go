package history

import (
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/plan"
)

// Failure is one failure of a task. Action is the name of its tool, or its command.
// Means names the tools and permissions of a repair, so that a repair with other ones is counted apart.
type Failure struct{ Action, Error, Tail, Means string }

const (
	// maxMisses is how many repairs in a row may fail before history stops suggesting them.
	maxMisses = 3
	// repairBackoff is how long no repair is tried after that. The cause may have gone by then.
	repairBackoff = 24 * time.Hour
)

// incidental matches what differs between two cases of one failure. Its group keeps an exit or HTTP status, which tells failures apart.
var incidental = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(\b(?:exit|status|code|signal|http)[ :=]+\d{1,3}\b)` +
		`|(?:/private)?(?:/var/folders|/var/tmp|/tmp)/[^\s:'"]+|\btmp\.\w+` +
		`|\b(?:(?:mon|tue|wed|thu|fri|sat|sun),? +)?(?:\d+ +)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec) +\d+` +
		`|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b0x[0-9a-f]+\b|\b[0-9a-f]{7,}\b` +
		`|(?:\d+(?:\.\d+)?(?:[nµum]?s|[hm]))+\b|\d+(?:\.\d+)*`)
})

// Signature names a failure, and is the same despite other numbers, times, ids and temporary paths.
func Signature(f Failure) string {
	text := f.Action + "\x00" + f.Error + "\x00" + lastLines(f.Tail, 3)
	var steady strings.Builder
	steady.WriteString(f.Means)
	if !strings.Contains(f.Action, " ") {
		steady.WriteString(f.Action) // the digits in a tool's name are not incidental
	}
	at := 0
	for _, match := range incidental().FindAllStringSubmatchIndex(text, -1) {
		if isStatus := match[2] >= 0; !isStatus {
			steady.WriteString(text[at:match[0]] + "#")
			at = match[1]
		}
	}
	sum := sha256.Sum256([]byte(strings.Join(strings.Fields(steady.String()+text[at:]), " ")))
	return hex.EncodeToString(sum[:12])
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// RecordFailure counts a failure, and keeps it as the example of its kind.
func (db *DB) RecordFailure(f Failure) {
	example := f.Error
	if last := lastLines(f.Tail, 1); !strings.Contains(example, last) {
		example += ": " + last
	}
	db.exec(`INSERT INTO failures VALUES(?, ?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1, example = excluded.example`,
		Signature(f), f.Action, fmt.Sprintf("%.300s", strings.Join(strings.Fields(example), " ")))
}

// KnownFailures describes the most frequent failures of these tools, or of any action if tools is nil.
func (db *DB) KnownFailures(tools []string, limit int) []string {
	var sentences []string
	db.read(modelTables, func(conn *sql.DB) error {
		patterns, err := failurePatterns(conn, tools, limit)
		for _, p := range patterns {
			times := fmt.Sprintf("%d times", p.Count)
			if p.Count == 1 {
				times = "once"
			}
			sentences = append(sentences, fmt.Sprintf("%.200q failed %s with %q.", p.Action, times, p.Example))
		}
		return err
	})
	return sentences
}

func failurePatterns(conn *sql.DB, actions []string, limit int) ([]FailurePattern, error) {
	var patterns []FailurePattern
	var p FailurePattern
	err := each(conn, []any{&p.Action, &p.Example, &p.Count, &p.RepairsTried, &p.RepairsHelped}, func() { patterns = append(patterns, p) },
		`SELECT action, example, count, coalesce(tried, 0), coalesce(helped, 0) FROM failures LEFT JOIN repairs USING(signature)
		WHERE ? OR action IN (SELECT value FROM json_each(?)) ORDER BY count DESC, failures.rowid DESC LIMIT ?`,
		actions == nil, string(toJSON(actions)), max(limit, 0))
	if err != nil {
		return nil, err
	}
	return patterns, nil
}

// RecordRepair notes whether a repair of the failure with this signature helped. patch may be nil.
func (db *DB) RecordRepair(signature string, patch *plan.Patch, helped bool) {
	var fix any
	if helped && patch != nil {
		fix = toJSON(patch)
	}
	db.exec(`INSERT INTO repairs VALUES(?1, 1, ?2, NOT ?2, ?3, ?4) ON CONFLICT DO UPDATE SET
		tried = tried + 1, helped = helped + ?2, misses = iif(?2, 0, misses + 1), last_tried = ?3, patch = coalesce(?4, patch)`,
		signature, helped, time.Now().Unix(), fix)
}

// KnownRepair returns the repair that last fixed this failure, unless several have failed since.
// hopeless says that several repairs have been tried, the last of them lately, and none ever helped.
func (db *DB) KnownRepair(signature string) (patch *plan.Patch, hopeless bool) {
	var helped, misses int
	var lastTried int64
	var text []byte
	if !db.read(modelTables, func(conn *sql.DB) error {
		return conn.QueryRow(`SELECT helped, misses, last_tried, patch FROM repairs WHERE signature = ?`, signature).Scan(&helped, &misses, &lastTried, &text)
	}) {
		return nil, false
	}
	if misses >= maxMisses {
		return nil, helped == 0 && time.Since(time.Unix(lastTried, 0)).Abs() < repairBackoff
	}
	if json.Unmarshal(text, &patch) != nil {
		return nil, false
	}
	return patch, false
}
