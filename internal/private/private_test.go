package private

import "testing"

func TestIsName(t *testing.T) {
	for name, want := range map[string]bool{
		".git": true, ".GIT .": true, ".g\u200cit": true, ".git.\u200c": true, ".dagrun": true,
		".env": true, ".envrc": true, ".env.local": true, ".env-prod": true, "prod.env": true,
		".": false, ".github": false, ".gitignore": false, "env": false, "env.go": false, ".venv": false,
	} {
		if got := IsName(name); got != want {
			t.Errorf("IsName(%q) = %v", name, got)
		}
	}
}
