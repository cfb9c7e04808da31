package history

import (
	"cmp"
	"database/sql"
	"slices"

	"example.com/dagrun/plan"
)

// statsRows is the length of the lists in Stats.
const statsRows = 10

// Stats sums up what history holds.
type Stats struct {
	Goals     int `json:"goals"`
	Succeeded int `json:"succeeded"`
	// SuccessRate is from 0 to 1.
	SuccessRate float64 `json:"success_rate"`
	// TaskCount is the mean size of the plans that succeeded. Detail and Strategy are those that most of them had.
	TaskCount float64 `json:"task_count"`
	Detail    string  `json:"detail"`
	Strategy  string  `json:"strategy"`
	Replans   int     `json:"replans"`
	Tokens    int     `json:"tokens"`

	CachedPlans   int              `json:"cached_plans"`
	Failures      []FailurePattern `json:"failure_patterns"`
	RepairsTried  int              `json:"repairs_tried"`
	RepairsHelped int              `json:"repairs_helped"`
	Slowest       []SlowTask       `json:"slowest_tasks"`
}

// FailurePattern is one kind of failure.
type FailurePattern struct {
	Action        string `json:"action"`
	Example       string `json:"example"`
	Count         int    `json:"count"`
	RepairsTried  int    `json:"repairs_tried"`
	RepairsHelped int    `json:"repairs_helped"`
}

// SlowTask is a task and how long it usually takes.
type SlowTask struct {
	Scope    string        `json:"scope"`
	Task     string        `json:"task"`
	Duration plan.Duration `json:"duration"`
}

// Stats returns the totals, the most frequent failures and the slowest tasks.
func (db *DB) Stats() Stats {
	var s Stats
	db.read(modelTables, func(conn *sql.DB) error {
		err := conn.QueryRow(`SELECT count(*), coalesce(sum(succeeded), 0), coalesce(avg(succeeded), 0),
			coalesce(avg(size) FILTER (WHERE succeeded), 0), coalesce(sum(replans), 0), coalesce(sum(tokens), 0),
			coalesce((SELECT detail FROM goals WHERE succeeded AND detail != '' GROUP BY 1 ORDER BY count(*) DESC, 1), ''),
			coalesce((SELECT strategy FROM goals WHERE succeeded AND strategy != '' GROUP BY 1 ORDER BY count(*) DESC, 1), ''),
			(SELECT count(*) FROM plans), (SELECT coalesce(sum(tried), 0) FROM repairs), (SELECT coalesce(sum(helped), 0) FROM repairs)
			FROM goals`).Scan(&s.Goals, &s.Succeeded, &s.SuccessRate, &s.TaskCount, &s.Replans, &s.Tokens,
			&s.Detail, &s.Strategy, &s.CachedPlans, &s.RepairsTried, &s.RepairsHelped)
		if err == nil {
			s.Failures, err = failurePatterns(conn, nil, statsRows)
		}
		return err
	})
	db.read(runTables, func(conn *sql.DB) error {
		var scope string
		var blob []byte
		s.Slowest = nil
		return each(conn, []any{&scope, &blob}, func() {
			for id, took := range unpackDurations(blob) {
				s.Slowest = rank(s.Slowest, SlowTask{scope, id, plan.Duration(took)})
			}
		}, `SELECT scope, tasks FROM durations`)
	})
	return s
}

func rank(slowest []SlowTask, t SlowTask) []SlowTask {
	at, _ := slices.BinarySearchFunc(slowest, t, func(a, b SlowTask) int {
		return cmp.Or(cmp.Compare(b.Duration, a.Duration), cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Task, b.Task))
	})
	slowest = slices.Insert(slowest, at, t)
	return slowest[:min(len(slowest), statsRows)]
}
