package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/llm"
)

func planOf(calls []string, argument string) modeltest.Reply {
	var tasks []string
	for i, call := range calls {
		name, value, _ := strings.Cut(call, " ")
		tasks = append(tasks, fmt.Sprintf(`{"id":"t%d","tool":%q,"args":{%q:%q}}`, i, name, argument, value))
	}
	return modeltest.Text(`{"tasks":[` + strings.Join(tasks, ",") + `]}`)
}

func stepsOf(g wideGoal, count int) (replies []modeltest.Reply) {
	for _, item := range g.items[:count] {
		replies = append(replies, modeltest.Text(fmt.Sprintf(`{"action":%q,"input":%q}`, g.name, item)))
	}
	return append(replies, modeltest.Text(`{"action":"answer","input":"all done"}`))
}

func TestLatencyCountsOnlyRunsThatMadeEveryCall(t *testing.T) {
	first, second, answer := wideGoals()[0], wideGoals()[1], modeltest.Text("all done")
	useServer(t, modeltest.Sequence(t, slices.Concat(
		[]modeltest.Reply{planOf(first.calls(), first.argument), answer}, stepsOf(first, ways),
		[]modeltest.Reply{planOf(second.calls()[1:], second.argument), answer}, stepsOf(second, ways-1),
	)...))
	wantRows(t, latencyCommand, "-n 2 -tool-latency 1ms",
		"1ms each", "| dagrun | 2 | 1 |", "| 2.0 | 240 |", "| baseline | 2 | 1 |", "| 9.0 | 1080 |", "Speed-up on the 1 that")
}

func TestLatencyGivesNoSpeedUpWithoutARunToCompare(t *testing.T) {
	useServer(t, always(t, `{"action":"get_temperature","input":"Paris"}`))
	wantRows(t, latencyCommand, "-n 1 -tool-latency 0", "| dagrun | 1 | 0 |", "| baseline | 1 | 0 |", "no speed-up")
}

func TestLearnKeepsItsArmsApart(t *testing.T) {
	f := families()[0]
	server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
		if r.Kind != modeltest.Plan {
			return modeltest.Text("all done")
		}
		for i, subject := range slices.Backward(f.subjects) {
			if !strings.Contains(r.Text(), subject) {
				continue
			}
			_, calls := f.goal(i)
			if i > 0 && !strings.Contains(r.Text(), f.subjects[i-1]) { // with no example, one call too few
				calls = calls[1:]
			}
			return planOf(calls, "service")
		}
		return modeltest.Text("")
	})
	useServer(t, server)
	wantRows(t, learnCommand, "-n 1", firstGoal+" | 1 | 1 | 2.0 | 120 | 240 |", sameGoal+" | 1 | 1 | 1.0 | 0 | 120 |",
		withoutPast+" | 3 | 0 |", withPast+" | 3 | 3 |", withLesson+" | 3 | 3 |", "learning saved 0% (0% from a right plan) and the plan cache 50%")
}

func TestLatencyIgnoresCallsOfAPlanThatWasDropped(t *testing.T) {
	g := wideGoals()[0]
	log := &callLog{made: g.calls()}
	server := modeltest.Sequence(t, planOf(g.calls()[:1], g.argument), modeltest.Text("all done"))
	if r, err := answerWithDagrun(t.Context(), llm.Config{BaseURL: server.URL}, g, log); err != nil || len(r.missing) != ways-1 {
		t.Errorf("%v, %v", r, err)
	}
}
