//go:build !unix

package cli

// isOwn cannot tell who may write to a folder here.
func isOwn(string) bool { return true }
