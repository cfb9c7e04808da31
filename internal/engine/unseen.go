package engine

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/scheduler"
)

const maxShownScript = 64 << 10

// askAboutUnseen puts a model's task to a person with its values, and with the project's scripts that it names as they are now.
func (s *session) askAboutUnseen(ctx context.Context, q scheduler.Question) (bool, error) {
	if s.Approve == nil {
		return false, fmt.Errorf("%w: %s, and nobody is here to read it; resume at a terminal, or with %s",
			scheduler.ErrDeclined, q.Reasons[0], option.AllowShell)
	}
	t := &q.Plan.Tasks[0]
	q.Reasons = slices.Clone(q.Reasons)
	for _, command := range fields.Commands(t) {
		for _, program := range s.fresh.Uses(t, command).Programs {
			if shown := s.showScript(program.Path); shown != "" && !slices.Contains(q.Reasons, shown) {
				q.Reasons = append(q.Reasons, shown)
			}
		}
	}
	return s.Approve(ctx, redact.Question(&s.masker, q))
}

// showScript returns "" for a file that is not text, or is not the project's.
func (s *session) showScript(path string) string {
	name, err := filepath.Rel(s.dir, path)
	if err != nil || !filepath.IsLocal(name) {
		return ""
	}
	if info, err := os.Stat(path); err == nil && info.Size() > maxShownScript {
		return fmt.Sprintf("it runs %s, which is too long to show", name)
	}
	text, err := os.ReadFile(path)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return ""
	}
	return s.masker.Mask(fmt.Sprintf("it runs %s, which now holds:\n%s", name, text))
}
