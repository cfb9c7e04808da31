package timing

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPauseDoesNotCountTowardsALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, fired := time.Now(), make(chan time.Duration)
		AfterFunc(t.Context(), 10*time.Second, func() { fired <- time.Since(began) })
		Pause(func() { time.Sleep(4 * time.Second) })
		if got := <-fired; got != 14*time.Second {
			t.Errorf("a limit of 10s with a pause of 4s ended after %s", got)
		}
	})
}
