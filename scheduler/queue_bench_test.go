package scheduler

import (
	"container/heap"
	"math/rand/v2"
	"testing"
)

// boxed is the queue on container/heap.
type boxed []entry

func (q boxed) Len() int           { return len(q) }
func (q boxed) Less(i, j int) bool { return q[i].before(q[j]) }
func (q boxed) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *boxed) Push(e any)        { *q = append(*q, e.(entry)) }

func (q *boxed) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func BenchmarkQueue(b *testing.B) {
	const ready = 1000
	r := rand.New(rand.NewPCG(1, 0))
	var own queue
	var standard boxed
	for range ready {
		own.push(entry{rank: r.Float32()})
		heap.Push(&standard, entry{rank: r.Float32()})
	}
	b.Run("own", func(b *testing.B) {
		for b.Loop() {
			own.push(entry{rank: own.pop().rank - r.Float32()})
		}
	})
	b.Run("container/heap", func(b *testing.B) {
		for b.Loop() {
			heap.Push(&standard, entry{rank: heap.Pop(&standard).(entry).rank - r.Float32()})
		}
	})
}
