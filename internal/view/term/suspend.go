package term

import "context"

// Suspend takes the live view off the screen until resume is called. Unlike AcquireTerminal, it leaves the terminal's
// settings alone: a job that is continued in the background is stopped again if it sets them.
func (v *View) Suspend(ctx context.Context) (resume func(), err error) { return v.lockTerminal(ctx) }
