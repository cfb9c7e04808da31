// Package runid makes the ids of runs.
package runid

import "github.com/google/uuid"

// New returns a UUID that sorts by time.
func New() string { return uuid.Must(uuid.NewV7()).String() }
