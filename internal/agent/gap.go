package agent

import (
	"regexp"
	"strings"
	"sync"
)

var (
	// gapMark is how a model is told to open an answer that reports a gap.
	gapMark = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?im)^\W*incomplete\b`) })
	// gapWords catch a model that says so in its own words. A false match only costs a new plan.
	gapWords = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)\b(incomplete|missing|unable|cannot|gap|not (done|run|fully|yet)|` +
			`(could|was|were|did|do|does|has|have)( not|n['’]t))\b`)
	})
)

// reportsGap reports whether a closing answer says that part of the goal is still open.
func reportsGap(answer string) bool {
	opening, _, _ := strings.Cut(answer, "\n\n")
	return gapMark().MatchString(answer) || gapWords().MatchString(opening)
}
