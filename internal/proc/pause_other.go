//go:build !linux && !darwin

package proc

// PauseWithJob does nothing on a system whose processes it cannot list.
func PauseWithJob(func(pause func())) (stop func()) { return func() {} }
