package cluster

import "example.com/dagrun/scheduler"

const (
	// maxPageBytes is roughly the most that one query returns, before compression.
	maxPageBytes = 1 << 20
	maxQuestions = 100
)

// feed holds the events of one history, for clients to query. It is not stored:
// replay rebuilds it, like the rest of the workflow's state.
type feed struct {
	items     []item
	continued bool
}

func (f *feed) addEvent(e scheduler.Event) {
	e.Output = armour(e.Output)
	f.items = append(f.items, item{Event: &e})
}

func (f *feed) addWindow(activity string, shown window) {
	if len(shown.Events) > 0 {
		f.items = append(f.items, item{Activity: activity, Shown: shown})
	}
}

// page answers feedQuery.
func (d *driver) page(from int) (*feedPage, error) {
	items := d.feed.items[min(max(from, 0), len(d.feed.items)):]
	count := 0
	for size := 0; count < len(items) && size < maxPageBytes; count++ {
		size += items[count].Shown.size()
		if items[count].Event != nil {
			size += sizeOf(items[count].Event)
		}
	}
	return &feedPage{
		Items: items[:count], More: count < len(items), Jobs: d.jobs, Continued: d.feed.continued, Questions: d.questions(),
	}, nil
}
