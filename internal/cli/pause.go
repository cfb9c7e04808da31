package cli

import (
	"context"
	"time"

	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/timing"
)

// pauseOnCtrlZ makes Ctrl-Z stop the tasks and their timeouts too. acquireTerminal takes the live view off the screen meanwhile.
func pauseOnCtrlZ(ctx context.Context, acquireTerminal func(context.Context) (func(), error)) (stop func()) {
	const terminalWait = 100 * time.Millisecond // a question or a task may have it, and then nothing is drawn
	timing.ExpectPauses()
	return proc.PauseWithJob(func(pause func()) {
		brief, cancel := context.WithTimeout(ctx, terminalWait)
		defer cancel()
		giveBack, err := acquireTerminal(brief)
		if err == nil {
			defer giveBack()
		}
		timing.Pause(pause)
	})
}
