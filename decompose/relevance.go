package decompose

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"
)

const (
	// fewTools are few enough for any model to keep in mind.
	fewTools   = 4
	maxLikely  = 6
	stemLength = 5
)

// likelyTools ranks the tools by the words that they share with the goal. The hint keeps
// a small model from picking the first tool of the list. It removes no tool from the menu.
func (m menu) likelyTools(goal string) []string {
	if len(m.tools) <= fewTools {
		return nil
	}
	names := m.toolNames()
	words, users := map[string][]string{}, map[string]int{}
	for _, name := range names {
		words[name] = stems(name + " " + m.tools[name].Description)
		for _, word := range words[name] {
			users[word]++
		}
	}
	scores, best := map[string]float64{}, 0.0
	for _, word := range stems(goal) {
		for _, name := range names {
			if _, shared := slices.BinarySearch(words[name], word); shared {
				// A word that few tools use says more.
				scores[name] += math.Log(float64(len(names)) / float64(users[word]))
				best = max(best, scores[name])
			}
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return scores[name] <= best/3 })
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
	return names[:min(len(names), maxLikely)]
}

// stems returns the sorted starts of a text's words, leaving out short ones such as "the".
func stems(text string) []string {
	var found []string
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) }) {
		if letters := []rune(word); len(letters) > 3 {
			found = append(found, string(letters[:min(len(letters), stemLength)]))
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
