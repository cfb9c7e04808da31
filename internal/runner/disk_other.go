//go:build !linux && !darwin

package runner

func isFull(string) bool { return false }
