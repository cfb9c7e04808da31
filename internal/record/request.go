package record

// Request identifies a piece of a task's work within its run. Retries and resumes of that work share it.
type Request struct {
	// Inputs hashes the values that the task reads from other tasks, less the secret ones.
	Inputs Hash `json:"inputs,omitzero"`
	// Repeat counts the times that the task had already succeeded in the run.
	Repeat int `json:"repeat,omitzero"`
}

// Ending is how far an action got, whatever its check said.
type Ending string

// The endings. The zero value is for an action that said that it had failed.
const (
	Worked   Ending = "worked"
	CutShort Ending = "cut_short" // it was stopped, or timed out, so nobody knows what it did
)
