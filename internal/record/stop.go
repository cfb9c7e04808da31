package record

// Stop is the state of a project's files at the moment that a run stopped.
type Stop struct {
	// Commit is what git had checked out, and Dirty hashes the tracked files that differed from it. Commit is empty outside a work tree.
	Commit string          `json:"commit,omitzero"`
	Dirty  map[string]Hash `json:"dirty,omitempty"`
	// Rewritten are the files of completed tasks that later tasks of the run changed.
	Rewritten map[string]Rewrite `json:"rewritten,omitempty"`
}

// Rewrite is what a later task made of a file.
type Rewrite struct {
	By string `json:"by"`
	// Content is zero if the file was removed.
	Content Hash `json:"content,omitzero"`
}
