package console

import (
	"context"
	"time"

	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/internal/view/term"
)

// pauseOnCtrlZ makes Ctrl-Z stop the tasks and their timeouts too. The live view leaves the screen meanwhile.
func pauseOnCtrlZ(ctx context.Context, view *term.View) (stop func()) {
	const terminalWait = 100 * time.Millisecond // a question or a task may have it, and then nothing is drawn
	timing.ExpectPauses()
	return proc.PauseWithJob(func(pause func()) {
		brief, cancel := context.WithTimeout(ctx, terminalWait)
		defer cancel()
		resume, err := view.Suspend(brief)
		if err == nil {
			defer resume()
		}
		timing.Pause(pause)
	})
}
