package history

import (
	"cmp"
	"database/sql"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/plan"
)

// Goal is a goal that a model planned for, and how that went.
type Goal struct {
	Text             string
	Tasks            []plan.Task
	Tools            []string
	Detail, Strategy string
	Succeeded        bool
	Replans, Tokens  int
	Took             time.Duration
	// Basis is as for CachePlan. A goal without one is no example for others.
	Basis []byte
}

const (
	// minSimilarity is the share of their words that two goals must have in common.
	minSimilarity = 0.5
	// maxCandidates and maxQueryWords bound the work of one search.
	maxCandidates = 200
	maxQueryWords = 64
)

// RecordGoal adds the outcome of a goal.
func (db *DB) RecordGoal(g Goal) {
	_ = db.write(modelTables, func(tx *sql.Tx) error {
		_, err := tx.Exec(`INSERT INTO goals VALUES(NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			g.Succeeded, len(g.Tasks), g.Detail, g.Strategy, g.Replans, g.Tokens, int64(g.Took), g.Text, toJSON(g.Tools), toJSON(g.Tasks), g.Basis)
		if err == nil && g.Succeeded && g.Basis != nil {
			_, err = tx.Exec(`INSERT INTO goal_words(rowid, words) VALUES(last_insert_rowid(), ?)`, strings.Join(keywords(g.Text), " "))
		}
		return err
	})
}

// DropExample keeps Similar from returning the earlier runs of a plan for this goal.
func (db *DB) DropExample(goal string, tasks []plan.Task) {
	db.exec(`UPDATE goals SET basis = NULL WHERE text = ? AND tasks = ?`, goal, toJSON(tasks))
}

// Similar returns goals like this one that succeeded, each once: the most alike first,
// then those that needed the fewest repairs, then the latest.
func (db *DB) Similar(goal string, limit int) []Goal {
	words := keywords(goal)
	if len(words) == 0 {
		return nil
	}
	type candidate struct {
		Goal
		id           int64
		similarity   float64
		tools, tasks []byte
	}
	var found []candidate
	c := candidate{Goal: Goal{Succeeded: true}}
	// Keywords hold no quotes, so in quotes none of them is query syntax.
	query := `"` + strings.Join(words[:min(len(words), maxQueryWords)], `" OR "`) + `"`
	db.readPlans(func(conn *sql.DB) error {
		return each(conn, []any{&c.id, &c.Text, &c.Detail, &c.Strategy, &c.Replans, &c.Tokens, &c.Took, &c.tools, &c.tasks, &c.Basis}, func() {
			if c.similarity = similarity(words, keywords(c.Text)); c.similarity >= minSimilarity {
				found = append(found, c)
			}
		}, `SELECT id, text, detail, strategy, replans, tokens, took, tools, tasks, basis FROM goals
			WHERE basis IS NOT NULL AND id IN (SELECT rowid FROM goal_words WHERE goal_words MATCH ? ORDER BY rank, rowid DESC LIMIT ?)`, query, maxCandidates)
	})
	slices.SortFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.similarity, a.similarity), cmp.Compare(a.Replans, b.Replans), cmp.Compare(b.id, a.id))
	})
	var best []Goal
	for _, c := range found {
		wanted := len(best) < limit && !slices.ContainsFunc(best, func(g Goal) bool { return g.Text == c.Text })
		if wanted && json.Unmarshal(c.tasks, &c.Tasks) == nil && json.Unmarshal(c.tools, &c.Tools) == nil {
			best = append(best, c.Goal)
		}
	}
	return best
}

// keywords returns the sorted set of the words that say what a goal is about, without a plural's "s".
func keywords(text string) []string {
	const filler = " a all an and are as at be by each for from in into is it its me my of on or our please that the their them then this to with "
	var words []string
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) }) {
		if strings.Contains(filler, " "+word+" ") {
			continue
		}
		if len(word) > 3 {
			word = strings.TrimSuffix(word, "s")
		}
		words = append(words, word)
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// similarity is the Dice coefficient of two sorted sets. Unlike a search rank, it does not depend on what else is stored.
func similarity(a, b []string) float64 {
	shared := 0
	for _, word := range a {
		if _, found := slices.BinarySearch(b, word); found {
			shared++
		}
	}
	return 2 * float64(shared) / float64(len(a)+len(b))
}
