package plan

// Matrix makes one task for each combination of its axes' values.
type Matrix struct {
	Axes []Axis
	// Exclude drops each combination that has all the values of one entry.
	Exclude []map[string]string
}

// Axis is one dimension of a Matrix. From, if set, is a reference to a JSON list or to lines, and stands in for Values.
type Axis struct {
	Name   string
	Values []string
	From   string
}
