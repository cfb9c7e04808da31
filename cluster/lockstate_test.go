package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// TestALockIsSafeAndFair drives a lock with random claims, repeats, releases and deaths of runs.
func TestALockIsSafeAndFair(t *testing.T) {
	const linger = 3 * time.Second
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, limit, now := &lockState{}, 1+random.IntN(3), time.Unix(1, 0)
		var made []claim
		var dead []string
		released, died := map[string]bool{}, map[string]time.Time{}
		for step := range 100 {
			before := slices.DeleteFunc(slices.Clone(s.Claims), func(c *claim) bool { return !c.Holds })
			fresh := claim{Ticket: fmt.Sprint(step), Run: fmt.Sprint(step / 4), Limit: limit, Linger: linger}
			old := append(made, fresh)[random.IntN(len(made)+1)]
			switch random.IntN(6) {
			case 0, 1:
				made = append(made, fresh)
				s.apply(&lockRequest{Claim: fresh})
			case 2:
				s.apply(&lockRequest{Claim: old, Release: released[old.Ticket]})
			case 3:
				released[old.Ticket] = true
				s.apply(&lockRequest{Claim: old, Release: true})
			case 4:
				if !slices.Contains(dead, old.Run) {
					dead, died[old.Run] = append(dead, old.Run), now
				}
			default:
				now = now.Add(time.Second)
				s.expire(dead, now)
			}
			s.grant()
			for i, c := range s.Claims {
				c.Used = c.Holds
				if c.Holds != (i < limit) {
					t.Fatalf("seed %d, step %d: claim %d of a lock of %d holds it: %t", seed, step, i, limit, c.Holds)
				}
			}
			for _, c := range before {
				stopped := slices.Contains(dead, c.Run) && now.Sub(died[c.Run]) >= linger
				if !slices.Contains(s.Claims, c) && !released[c.Ticket] && !stopped {
					t.Fatalf("seed %d, step %d: %s lost its place while its task could be running", seed, step, c.Ticket)
				}
			}
		}
		s.expire(s.runs(), now)
		s.expire(s.runs(), now.Add(linger))
		if len(s.Claims) > 0 {
			t.Fatalf("seed %d: %d claims outlive their runs", seed, len(s.Claims))
		}
	}
}
