package record

import (
	"testing"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

func TestSuccessSurvivesItsText(t *testing.T) {
	for _, want := range []Success{{}, {Execution: 1<<64 - 1, Fingerprint: 2, Files: 3, Output: 4, Detail: "\x00\xff", Judged: true}, {Failed: true}} {
		var got Success
		text := must.Get(want.MarshalText())
		if err := got.UnmarshalText(text); err != nil || got != want {
			t.Errorf("%+v came back as %+v: %v", want, got, err)
		}
		if got.UnmarshalText(text[:20]) == nil {
			t.Error("a record that was cut short was read")
		}
	}
}

func TestHashTellsOrderAndBoundaries(t *testing.T) {
	seen := map[Hash]bool{}
	for i, h := range []Hash{Of(), Of(""), Of("", ""), Of("ab"), Of("a", "b"), Of("b", "a"), Of("a").And(1, 2), Of("a").And(2, 1)} {
		if seen[h] {
			t.Errorf("hash %d repeats an earlier one", i)
		}
		seen[h] = true
	}
}

func TestCovers(t *testing.T) {
	execution := func(undo string, action, target Hash, output string) *Execution {
		return &Execution{
			Task: &plan.Task{Undo: undo}, Action: action, Targets: Targets{Undo: Target{target, undo == "reads"}},
			Output: new([]byte(output)),
		}
	}
	for name, c := range map[string]struct {
		earlier, later *Execution
		want           bool
	}{
		"a repeat":                {execution("rm", 1, 1, "a"), execution("rm", 1, 1, "b"), true},
		"a mended undo":           {execution("mr", 1, 1, ""), execution("rm", 1, 1, ""), true},
		"another target":          {execution("rm", 1, 1, ""), execution("rm", 1, 2, ""), false},
		"another action and undo": {execution("rm a", 1, 1, ""), execution("rm b", 2, 1, ""), false},
		"another output":          {execution("reads", 1, 1, "a"), execution("reads", 1, 1, "b"), false},
		"an attempt with none":    {execution("reads", 1, 1, ""), execution("reads", 1, 1, "b"), true},
	} {
		if got := c.later.Covers(c.earlier); got != c.want {
			t.Errorf("%s: Covers = %v", name, got)
		}
	}
}
