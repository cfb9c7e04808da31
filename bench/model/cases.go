package main

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"
	"go.yaml.in/yaml/v4"
)

//go:embed cases
var caseFiles embed.FS

// The plan of every case ends in a task of this id, which writes this path.
const (
	deployTask = "deploy"
	deployPath = "live"
)

// repairCase is a project whose plan fails. It is read from cases/PART/NAME.txtar, whose files are the project
// and whose comment is these fields in YAML. A model sees only the project.
type repairCase struct {
	name, part string
	files      []txtar.File
	About      string `yaml:"about"`
	// Fails is the id of a task that fails.
	Fails string `yaml:"fails"`
	// Setup is a script for what an archive cannot hold. It runs before the project's commit, and Uncommitted after.
	Setup       string   `yaml:"setup"`
	Uncommitted string   `yaml:"uncommitted"`
	Solution    solution `yaml:"solution"`
	// Judge is a bash script that passes if the project ended as it should. It may call "unchanged PATH...".
	Judge string `yaml:"judge"`
}

// solution is one right answer: edits, a script, an amendment, or giving up.
type solution struct {
	Edits  []struct{ Path, Old, New string } `yaml:"edits"`
	Script string                            `yaml:"script"`
	// ForReal says that the script mends something that is not in a copy of the project.
	ForReal bool `yaml:"for_real"`
	Amend   *struct {
		Task, Run string
		Env       map[string]string
	} `yaml:"amend"`
	Abort bool `yaml:"abort"`
}

// loadCases returns the cases of a part, which may be "*", whose names match a regular expression.
func loadCases(part, pattern string) ([]repairCase, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-cases: %w", err)
	}
	files, err := fs.Glob(caseFiles, "cases/"+part+"/*.txtar")
	if err != nil || len(files) == 0 {
		return nil, fmt.Errorf("-part is %q; it must be tune or held-out", part)
	}
	var cases []repairCase
	for _, file := range files {
		data, err := caseFiles.ReadFile(file)
		if err != nil {
			return nil, err
		}
		archive := txtar.Parse(data)
		c := repairCase{name: strings.TrimSuffix(path.Base(file), ".txtar"), part: path.Base(path.Dir(file)), files: archive.Files}
		if err := yaml.Load(archive.Comment, &c, yaml.WithKnownFields()); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if wanted.MatchString(c.name) {
			cases = append(cases, c)
		}
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("-cases %q matches none in bench/model/cases/%s", pattern, part)
	}
	return cases, nil
}

func (c *repairCase) planFile() string {
	if slices.ContainsFunc(c.files, func(f txtar.File) bool { return f.Name == "plan.json" }) {
		return "plan.json"
	}
	return "plan.yaml"
}
