package excerpt

// Errors are looked for at about 120 MB a second, which would hold up a task that prints without pause.
const (
	searchedStart = 16 << 20
	searchedEnd   = 2 << 20
)

// Live is a Collector for a task that is running. In a huge log, it looks for errors only near the start and the end.
type Live struct {
	collector *Collector
	// total counts all bytes, and waiting those of end, which is the text that has not been searched yet.
	total, waiting int
	end            []chunk
}

type chunk struct {
	text   string
	stderr bool
}

// NewLive is as NewCollector.
func NewLive(maxLines int) *Live { return &Live{collector: NewCollector(maxLines)} }

// AddText adds each line of text.
func (l *Live) AddText(text string, stderr bool) {
	if l.total += len(text); l.total <= searchedStart {
		l.collector.AddText(text, stderr)
		return
	}
	l.end, l.waiting = append(l.end, chunk{text, stderr}), l.waiting+len(text)
	for l.waiting-len(l.end[0].text) >= searchedEnd {
		oldest := l.end[0]
		l.end[0] = chunk{}
		l.end, l.waiting = l.end[1:], l.waiting-len(oldest.text)
		l.collector.AddText(l.collector.skipToEnd(oldest.text), oldest.stderr)
	}
}

// Lines returns the excerpt of what has been added so far.
func (l *Live) Lines() []Line {
	for _, c := range l.end {
		l.collector.AddText(c.text, c.stderr)
	}
	l.end, l.waiting = nil, 0
	return l.collector.Lines()
}
