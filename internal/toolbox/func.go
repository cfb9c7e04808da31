package toolbox

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"

	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// runFunc calls a Go tool. A panic fails the call, and its stack goes to the task's log.
func runFunc(ctx context.Context, f tool.Func, call Call) (err error) {
	defer func() {
		if value := recover(); value != nil {
			panicked := &scheduler.PanicError{Value: value, Stack: debug.Stack()}
			_, _ = call.Stderr.Write(panicked.Stack)
			err = fmt.Errorf("tool %s: %w", call.Name, panicked)
		}
	}()
	result, err := f.Call(ctx, call.Args)
	return deliver(call.Stdout, result, err)
}

// deliver writes the result even with an error, since it may explain the error.
func deliver(to io.Writer, result string, err error) error {
	if result != "" {
		if _, writeErr := io.WriteString(to, result); err == nil {
			return writeErr
		}
	}
	return err
}
