package excerpt

import "slices"

// selection is the lines chosen so far, by position. It takes no more once it has limit of them.
type selection struct {
	lines map[int]Line
	limit int
}

func (s *selection) take(entries []entry) {
	for _, e := range entries {
		if len(s.lines) < s.limit {
			s.lines[e.at] = e.Line
		}
	}
}

func (s *selection) takeEnd(r *ring, n int) {
	end := r.last(n)
	slices.Reverse(end)
	s.take(end)
}

// takeAround takes each error line, and then its context from the nearest line outwards.
func (s *selection) takeAround(matches []*match, before, after int) {
	for _, m := range matches {
		for distance := 0; distance <= max(before, after); distance++ {
			if i := m.index - distance; distance <= before && i >= 0 {
				s.take(m.context[i : i+1])
			}
			if i := m.index + distance; distance <= after && i < len(m.context) {
				s.take(m.context[i : i+1])
			}
		}
	}
}

// choose spends the budget of lines on the most telling ones first.
func (c *Collector) choose() map[int]Line {
	s := &selection{lines: map[int]Line{}, limit: c.maxLines}
	groups := c.groups()
	best, second := groups[0], groups[1]
	tenth := max(c.maxLines/10, 1)
	// The first error is usually the cause, and the later ones its effects.
	first := best[:min(len(best), 1)]
	s.takeAround(first, 0, 0)
	s.takeEnd(&c.recent, 1)
	s.takeAround(first, 1, 1)
	s.takeEnd(&c.ends[1], tenth)
	s.takeEnd(&c.ends[0], tenth)
	s.take(c.start[:min(len(c.start), (tenth+1)/2)])
	s.takeAround(first, 3, 5)
	s.takeAround(outermost(best, tenth), 0, 0)
	s.takeAround(outermost(second, tenth), 0, 0)

	s.limit = c.maxLines - tenth
	s.takeAround(outermost(best, tenth), 2, 2)
	s.takeAround(best, 0, 0)
	s.takeAround(outermost(second, tenth), 1, 2)
	s.takeAround(best, contextBefore, contextAfter)
	s.takeAround(second, 0, 0)

	s.limit = c.maxLines
	s.takeEnd(&c.recent, c.maxLines)
	return s.lines
}

// groups returns at least two groups of matches, the most telling first. Within a rank,
// a line that the log keeps repeating is likely to be noise.
func (c *Collector) groups() (groups [][]*match) {
	const often = 10
	for _, matches := range slices.Backward(c.errors[:]) {
		rare := slices.DeleteFunc(slices.Clone(matches), func(m *match) bool { return *m.alike >= often })
		if len(rare) > 0 {
			groups = append(groups, rare)
		} else if len(matches) > 0 {
			groups = append(groups, matches)
		}
	}
	return append(groups, nil, nil)
}

// outermost returns the first n matches and the latest ones.
func outermost(matches []*match, n int) []*match {
	if len(matches) <= n+lateErrors {
		return matches
	}
	return slices.Concat(matches[:n], matches[len(matches)-lateErrors:])
}
