package watch

import "maps"

// A task may write one of its inputs without saying so. Only the pattern tells that from a person who edits during a run.
const (
	// maxStreak is how many runs in a row a file may start by changing during the one before, if nobody has edited it otherwise.
	maxStreak = 2
	// maxChain is how many runs in a row any such changes may start.
	maxChain = 20
)

// loops keeps runs from starting one another for ever.
type loops struct {
	// edited are the files that have changed while nothing ran. muted are those whose changes during a run start no other.
	edited, muted map[string]bool
	streaks       map[string]int
	chain         int
}

func newLoops() loops { return loops{edited: map[string]bool{}, muted: map[string]bool{}} }

// cut removes from causes the files that the runs themselves seem to write, and returns those that it has just found out.
// Their tasks stay due, for the next run.
func (l *loops) cut(causes map[string]bool, changes map[string]change) (looping map[string]bool) {
	looping = map[string]bool{}
	streaks, anyIdle := map[string]int{}, false
	for path := range causes {
		switch idle := changes[path].idle; {
		case l.muted[path] && !idle:
			delete(causes, path)
		case idle:
			delete(l.muted, path)
			l.edited[path], anyIdle = true, true
		case l.streaks[path] >= maxStreak && !l.edited[path]:
			delete(causes, path)
			l.muted[path], looping[path] = true, true
		default:
			streaks[path] = l.streaks[path] + 1
		}
	}
	l.streaks = streaks
	if l.chain++; anyIdle || len(causes) == 0 {
		l.chain = 0
	} else if l.chain > maxChain {
		maps.Copy(looping, causes)
		clear(causes)
		l.chain = 0
	}
	return looping
}
