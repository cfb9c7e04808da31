package private

import "testing"

func TestIsName(t *testing.T) {
	for name, want := range map[string]bool{
		".git": true, ".GIT .": true, ".g\u200cit": true, ".git.\u200c": true, ".dagrun": true,
		".env": true, ".envrc": true, ".env.local": true, ".env-prod": true, "prod.env": true,
		".ssh": true, ".NETRC": true, "id_rsa ": true, "prod.tfstate": true, "terraform.tfstate.backup": true, "gha-creds-1f.json": true,
		"id_rsa.pub": false, "main.tf": false, "ssh": false,
		".": false, ".github": false, ".gitignore": false, "env": false, "env.go": false, ".venv": false,
	} {
		if got := IsName(name); got != want {
			t.Errorf("IsName(%q) = %v", name, got)
		}
	}
}
