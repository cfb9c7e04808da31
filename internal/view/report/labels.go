package report

import (
	"slices"
	"strconv"
	"strings"

	"github.com/clipperhouse/displaywidth"
)

// maxLabel is the width of a label in a picture, in columns.
const maxLabel = 36

// shorten fits ids to maxLabel, and keeps them distinct. It drops the start that the long ones
// share, then a middle part. Where that leaves two alike, it keeps the place at which they differ.
func shorten(ids []string) []string {
	var long []string
	for _, id := range ids {
		if displaywidth.String(id) > maxLabel {
			long = append(long, id)
		}
	}
	slices.Sort(long)
	prefix := ""
	if len(long) > 1 {
		prefix = sharedWords(long[0], long[len(long)-1])
	}
	labels, uses := slices.Clone(ids), map[string]int{}
	for i, id := range ids {
		if displaywidth.String(id) > maxLabel {
			labels[i] = abridge(id, prefix, maxLabel/3, maxLabel)
		}
		uses[labels[i]]++
	}
	taken := map[string]bool{}
	for i, id := range ids {
		if labels[i] != id && uses[labels[i]] > 1 {
			labels[i] = abridge(id, sharedWithNeighbour(long, id), maxLabel/2, maxLabel)
			if taken[labels[i]] || uses[labels[i]] == 1 {
				number := " #" + strconv.Itoa(i+1)
				labels[i] = abridge(id, prefix, maxLabel/3, maxLabel-len(number)) + number
			}
			taken[labels[i]] = true
		}
	}
	return labels
}

// abridge drops prefix from id, and then if need be all between its first head columns and its end.
func abridge(id, prefix string, head, width int) string {
	if len(prefix) > len("…") {
		id = "…" + id[len(prefix):]
	}
	if displaywidth.String(id) <= width {
		return id
	}
	start, end := displaywidth.TruncateString(id, head+1, "…"), []rune(id)
	end = end[max(len(end)-width, 0):]
	for displaywidth.String(start+string(end)) > width {
		end = end[1:]
	}
	return start + string(end)
}

// sharedWords returns the longest prefix of a and b that ends in a separator.
func sharedWords(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:strings.LastIndexAny(a[:n], "./:_-[,= ")+1]
}

func sharedWithNeighbour(sorted []string, id string) (prefix string) {
	at, _ := slices.BinarySearch(sorted, id)
	for _, other := range sorted[max(at-1, 0):min(at+2, len(sorted))] {
		if shared := sharedWords(id, other); other != id && len(shared) > len(prefix) {
			prefix = shared
		}
	}
	return prefix
}
