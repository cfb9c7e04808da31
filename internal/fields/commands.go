package fields

import "example.com/dagrun/plan"

// Commands returns a task's own code: its command, and each of its other scripts.
func Commands(t *plan.Task) (commands []plan.Command) {
	if len(t.Run.Argv) > 0 {
		commands = append(commands, t.Run)
	}
	EachText(t, func(piece Piece, text string) {
		if piece.Kind == Script {
			commands = append(commands, plan.Command{Script: text})
		}
	})
	return commands
}
