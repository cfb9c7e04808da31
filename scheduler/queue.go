package scheduler

// entry is a ready task. It carries its own sort keys, so that the heap reads no nodes.
type entry struct {
	rank        float32
	wave, level int32
	node        int32
}

func (a entry) before(b entry) bool {
	switch {
	case a.wave != b.wave:
		return a.wave < b.wave
	case a.rank != b.rank:
		return a.rank > b.rank
	case a.level != b.level:
		return a.level < b.level
	}
	return a.node < b.node
}

// queue is a binary heap. container/heap boxes every entry, and takes 144 ns for a pop and a push where this takes 75 (BenchmarkQueue).
type queue []entry

func (q *queue) push(e entry) {
	*q = append(*q, e)
	q.rise(len(*q)-1, e)
}

func (q queue) rise(hole int, e entry) {
	for ; hole > 0 && e.before(q[(hole-1)/2]); hole = (hole - 1) / 2 {
		q[hole] = q[(hole-1)/2]
	}
	q[hole] = e
}

func (q *queue) pop() entry {
	heap := *q
	top, last := heap[0], heap[len(heap)-1]
	heap = heap[:len(heap)-1]
	*q = heap
	if len(heap) == 0 {
		return top
	}
	hole := 0
	for child := 1; child < len(heap); hole, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].before(heap[child]) {
			child++
		}
		heap[hole] = heap[child]
	}
	heap.rise(hole, last)
	return top
}

// pool is a named limit, and the ready tasks that wait for it.
type pool struct {
	free   int
	parked queue
}

func (c *Core) pool(name string) *pool {
	if c.pools[name] == nil {
		c.pools[name] = &pool{free: c.plan.Pools[name]}
	}
	return c.pools[name]
}

// unpark gives the best task that waits for a pool with room another turn.
func (c *Core) unpark(p *pool) {
	if p.free > 0 && len(p.parked) > 0 {
		c.ready.push(p.parked.pop())
	}
}

// slots numbers the workers from 1.
type slots struct {
	limit, made int
	free        []int
}

func (s *slots) available() bool { return len(s.free) > 0 || s.made < s.limit }

func (s *slots) take() int {
	if last := len(s.free) - 1; last >= 0 {
		slot := s.free[last]
		s.free = s.free[:last]
		return slot
	}
	s.made++
	return s.made
}
