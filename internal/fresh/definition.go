package fresh

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// part is the hash of one input that is not a source file, and the name that people are told when it changes.
type part struct {
	name string
	kind partKind
	hash record.Hash
}

// partKind says what a part is, and so when a change to it counts.
type partKind uint8

const (
	definitionPart partKind = iota
	dependencyPart          // its name is the dependency's id
	programPart             // its name is a file's, or says that it is on PATH
	guardPart               // a "when", "confirm" or "check". Those run anyway, so it counts only in a resume
	secretPart              // a secret that may be rotated. It does not count in a resume
	unknownPart             // it holds a value that is not known, and so is taken to be as it was
	keyPart                 // no input: its name is the key of the result in the cache
	taintPart               // no input: the outputs hold a secret, or were made from a file that does
)

var fingerprinted = fields.Where(func(f *fields.Field) bool { return f.Fingerprint != "" })

// inputs collects the parts of one task.
type inputs struct {
	*Checker
	job   *scheduler.Job
	parts []part
}

// partsOf returns a task's inputs, less its source files. A field that is not set is left out.
func (c *Checker) partsOf(job *scheduler.Job) ([]part, error) {
	in := inputs{Checker: c, job: job, parts: make([]part, 0, 4+len(job.Task.Env)+len(job.Upstream))}
	in.definition(cmp.Or(job.Hashed, job.Task))
	err := in.surroundings()
	for _, dep := range job.Upstream {
		in.parts = append(in.parts, part{dep.Task, dependencyPart, dep.Hash})
	}
	return in.parts, err
}

func (in *inputs) definition(t *plan.Task) {
	for f := range fingerprinted.In(t) {
		kind := definitionPart
		if f.Has(fields.Guard) {
			kind = guardPart
		}
		switch value := f.Of(t).Addr().Interface().(type) {
		case *plan.Command:
			in.add(f.Fingerprint, kind, append([]string{t.Shell, value.Script}, value.Argv...)...)
		case *plan.Args:
			in.add(f.Fingerprint, kind, canonical(value))
		case **plan.Check:
			in.add(f.Fingerprint, kind, (*value).Run)
		case *[]string:
			in.add(f.Fingerprint, kind, *value...)
		case *string:
			in.add(f.Fingerprint, kind, *value)
		case *map[string]string:
			for _, name := range maputil.SortedKeys(*value) {
				in.add(f.Fingerprint+" "+name, kind, (*value)[name])
			}
		}
	}
	// A step that has been replaced keeps the record of its own attempt.
	isParent := len(t.From().Members) > 0 && (t.From().Join != plan.JoinReplaced || len(t.Subtasks) > 0)
	if t.Run.IsZero() && t.Tool == "" && !t.Group && !isParent && t.Description != "" {
		in.add("the description", definitionPart, t.Description)
	}
	if tool, declared := in.Tools[t.Tool]; declared {
		in.add("the tool's definition", definitionPart, append([]string{canonical(tool.Parameters), tool.Dir, canonical(tool.Env), tool.Run.Script}, tool.Run.Argv...)...)
	}
	if origin := t.Origin; origin != nil {
		if name, code, found := strings.Cut(origin.Code, " "); found {
			in.add("the "+name, programPart, code)
		}
		in.add("the arguments after --", definitionPart, origin.Args...)
		for _, name := range maputil.SortedKeys(origin.Matrix) {
			in.add("matrix "+name, definitionPart, origin.Matrix[name])
		}
	}
}

// add hashes a part. A secret in it is hashed apart, with a salt.
func (in *inputs) add(name string, kind partKind, values ...string) {
	if len(values) == 0 {
		return
	}
	if in.job.Unfilled && slices.ContainsFunc(values, refs.Has) {
		in.parts = append(in.parts, part{name: name, kind: unknownPart})
		return
	}
	text := make([]byte, 0, 256)
	for _, value := range values {
		if masked := in.Masker.Mask(value); masked != value {
			secretKind := secretPart
			// What a secret task gave is the run's own doing, and no rotation.
			if slices.ContainsFunc(in.job.Secrets, func(output string) bool { return strings.Contains(value, output) }) {
				secretKind = kind
			}
			if kind != guardPart {
				in.parts = append(in.parts, part{"a secret in " + name, secretKind, in.salted(value)})
			}
			if address := secret.WithoutPasswords(value); address != "" && masked != address {
				masked += in.salted(address).String()
			}
			value = masked
		}
		value = in.portable(value)
		text = append(binary.LittleEndian.AppendUint32(text, uint32(len(value))), value...)
	}
	in.parts = append(in.parts, part{name, kind, record.Hash(xxh3.Hash128(text).Lo)})
}

// portable replaces the paths of the project and the home folder, which differ between checkouts.
func (c *Checker) portable(value string) string {
	if !strings.Contains(value, "/") {
		return value
	}
	for i, folder := range [...]string{c.tree.dir, c.home} {
		if len(folder) < len("/x") {
			continue
		}
		var out strings.Builder
		for before, after, found := strings.Cut(value, folder); found; before, after, found = strings.Cut(value, folder) {
			out.WriteString(before)
			if after == "" || strings.ContainsAny(after[:1], "/:\"' \n") {
				out.WriteString([...]string{"\x00project", "\x00home"}[i])
			} else {
				out.WriteString(folder) // only the start of another name
			}
			value = after
		}
		value = out.String() + value
	}
	return value
}

func (c *Checker) salted(value string) record.Hash {
	mac := hmac.New(sha256.New, c.salt())
	mac.Write([]byte(value))
	return record.Hash(binary.LittleEndian.Uint64(mac.Sum(nil)))
}

// canonical returns the same text for equal values, and different text for different ones.
func canonical(value any) string {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.ReorderRawObjects(true))
	if err != nil {
		return fmt.Sprintf("%#v", value) // JSON would lose the bytes that are not UTF-8
	}
	return string(text)
}

// fingerprint hashes a task's inputs. A source that is also one of its outputs counts there instead.
func (s *state) fingerprint() record.Hash {
	var sum record.Hash // a sum, so that the order of the parts does not matter
	for _, p := range s.parts {
		if p.kind != guardPart && p.kind != secretPart && p.kind != keyPart && p.kind != taintPart {
			sum += record.Of(p.name).And(p.hash)
		}
	}
	for _, f := range s.sources {
		if _, isOutput := findFile(s.outputs, f.name); !isOutput {
			sum += f.identity()
		}
	}
	return sum | 1 // zero stands for no fingerprint
}

func hashFiles(files []file) (sum record.Hash) {
	for _, f := range files {
		sum += f.identity()
	}
	return sum
}
