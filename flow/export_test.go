package flow

import "testing"

// Rebuild makes this program pass for another build of itself, until the test ends.
func Rebuild(t *testing.T) {
	before := programHash
	programHash = func() (string, error) {
		hash, err := before()
		return hash + "'", err
	}
	t.Cleanup(func() { programHash = before })
}
