package term

import (
	"os"
	"time"

	"golang.org/x/sys/windows"
)

func waitForInput(terminal *os.File, limit time.Duration) (bool, error) {
	event, err := windows.WaitForSingleObject(windows.Handle(terminal.Fd()), uint32(limit.Milliseconds()))
	return event == windows.WAIT_OBJECT_0, err
}

func discardInput(terminal *os.File) error {
	return windows.FlushConsoleInputBuffer(windows.Handle(terminal.Fd()))
}
