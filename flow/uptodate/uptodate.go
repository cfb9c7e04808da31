// Package uptodate lets a graph's tasks have Sources, and be skipped while those are unchanged. Import it for its effect:
//
//	import _ "example.com/dagrun/flow/uptodate"
//
// It links SQLite, in which the state folder remembers each task's last success, and the durations by which ready tasks are ranked.
package uptodate

import _ "modernc.org/sqlite" // package history finds the driver by its name
