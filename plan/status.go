package plan

// Status is where a task stands in a run.
type Status string

// A task moves through these in order, and ends in one of the last five, or Blocked behind a failure.
const (
	Pending    Status = "pending"
	Blocked    Status = "blocked"
	Ready      Status = "ready"
	InProgress Status = "in_progress"
	Completed  Status = "completed"
	Failed     Status = "failed"
	Skipped    Status = "skipped"
	Replaced   Status = "replaced"
	Cancelled  Status = "cancelled"
)

// Done reports whether a task with this status has nothing left to do.
func (s Status) Done() bool { return s == Completed || s == Skipped || s == Replaced }
