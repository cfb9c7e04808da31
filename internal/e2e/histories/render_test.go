//go:build unix

package histories

import (
	"fmt"
	"path"
	"strings"

	"go.yaml.in/yaml/v4"

	"example.com/dagrun/internal/must"
)

type planText struct {
	Cache  bool              `yaml:"cache,omitempty"`
	Params map[string]string `yaml:"params,flow"`
	Pools  map[string]int    `yaml:"pools,flow"`
	Tasks  []taskText        `yaml:"tasks"`
}

type taskText struct {
	ID           string            `yaml:"id"`
	Dependencies []string          `yaml:"dependencies,flow,omitempty"`
	After        []string          `yaml:"after,flow,omitempty"`
	Matrix       map[string]any    `yaml:"matrix,flow,omitempty"`
	Env          map[string]string `yaml:"env,flow,omitempty"`
	EnvInputs    []string          `yaml:"env_inputs,flow,omitempty"`
	Secrets      []string          `yaml:"secrets,flow,omitempty"`
	Sources      []string          `yaml:"sources,flow,omitempty"`
	Generates    []string          `yaml:"generates,flow,omitempty"`
	Group        bool              `yaml:"group,omitempty"`
	Stateless    bool              `yaml:"stateless,omitempty"`
	Cutoff       bool              `yaml:"cutoff,omitempty"`
	Cache        any               `yaml:"cache,omitempty"`
	Secret       bool              `yaml:"secret,omitempty"`
	Optional     bool              `yaml:"optional,omitempty"`
	Once         bool              `yaml:"once,omitempty"`
	Service      bool              `yaml:"service,omitempty"`
	Timeout      string            `yaml:"timeout,omitempty"`
	Pool         string            `yaml:"pool,omitempty"`
	When         string            `yaml:"when,omitempty"`
	Run          string            `yaml:"run,omitempty"`
	Check        string            `yaml:"check,omitempty"`
	Undo         string            `yaml:"undo,omitempty"`
	Cleanup      string            `yaml:"cleanup,omitempty"`
	Plan         string            `yaml:"plan,omitempty"`
	Subtasks     []taskText        `yaml:"subtasks,omitempty"`
	Fallback     []taskText        `yaml:"fallback,omitempty"`
}

// A rendering holds plan files and scripts by path.
type rendering map[string]string

func (p *plan) render() rendering {
	files := rendering{}
	files.addPlan("plan.yaml", p.present(), p.cache)
	return files
}

func (r rendering) addPlan(file string, tasks []*task, cache bool) {
	text := planText{Cache: cache, Params: map[string]string{parameter: defaultStage}, Pools: map[string]int{"site": 1}, Tasks: r.addTasks(tasks)}
	r[file] = string(must.Get(yaml.Dump(text, yaml.WithLineWidth(-1))))
}

func (r rendering) addTasks(tasks []*task) (texts []taskText) {
	for _, t := range tasks {
		text := r.addTask(t)
		switch t.kind {
		case includeKind:
			text.Plan = t.id + "/plan.yaml"
			r.addPlan(text.Plan, t.children, false)
		case subtasksKind:
			text.Subtasks = r.addTasks(t.children)
		}
		texts = append(texts, text)
		if t.twin != "" {
			texts = append(texts, t.twinText(text))
		}
	}
	return texts
}

// addTask gives the fields of t, less its children, and adds its script files.
func (r rendering) addTask(t *task) taskText {
	self := t.template()
	text := taskText{
		ID: t.id, Dependencies: t.dependencyIDs(), After: ids(t.after), Env: map[string]string{},
		Group: t.kind == groupKind, Stateless: t.stateless, Cutoff: t.cutoff, Secret: t.secret, Optional: t.optional, Once: t.once,
	}
	for _, other := range t.references {
		field := ""
		if other.hasMatrix() {
			field = "." + firstItem
		}
		text.Env[referenceVariable(other)] = fmt.Sprintf("${{ tasks.%s.output%s }}", other.id, field)
	}
	if t.staticMatrix {
		text.Matrix = map[string]any{"ITEM": staticItems}
	}
	if t.list != nil {
		text.Matrix = map[string]any{"ITEM": "${{ tasks." + t.list.id + ".output }}"}
	}
	if t.unnamed == declaredVariable {
		text.EnvInputs = []string{"TOOL*"}
	}
	if t.secretName == declaredSecret {
		text.Secrets = []string{declaredSecret}
	}
	if t.sources {
		text.Sources = []string{t.path(t.source + "/*.txt")}
	}
	if t.generates {
		text.Generates = []string{t.path(strings.ReplaceAll(self.product(), "$ITEM", "${{ matrix.ITEM }}"))}
	}
	if t.optsOut() && !*version1 {
		text.Cache = false
	}
	if t.pooled {
		text.Pool = "site"
	}
	if t.when != "" {
		text.When = self.condition("switched_on")
	}
	if t.check {
		text.Check = fmt.Sprintf("verify %s %s", self, t.path(self.checked().product()))
	}
	if t.hasAction() {
		text.Run = r.addScript(t, t.script, "run", t.action())
	}
	if t.service {
		t.serviceText(&text)
	}
	if t.fallback {
		text.Fallback = []taskText{{ID: t.id + fallbackSuffix, Generates: text.Generates, Run: t.fallbackAction()}}
	}
	text.Undo = r.addRetraction(t, "undo", t.undo)
	text.Cleanup = r.addRetraction(t, "cleanup", t.cleanupStyle)
	return text
}

// addScript gives the script itself or, with a launcher, the command that starts it from a file.
func (r rendering) addScript(t *task, launcher, role, script string) string {
	if launcher == "" {
		return script
	}
	file := fmt.Sprintf("bin/%s-%s.sh", t.id, role)
	r[file] = "#!/usr/bin/env bash\n" + script + "\n"
	return launcher + t.path(file)
}

// addRetraction gives an undo or a cleanup.
func (r rendering) addRetraction(t *task, phase, style string) string {
	if style == "" {
		return ""
	}
	receipt, launcher := t.receipt(), ""
	switch style {
	case byOutput:
		receipt = "${DAGRUN_OUTPUT-}"
	case byScript:
		launcher = "bash "
	}
	words := []string{"retract", phase, t.template().String(), `"` + receipt + `"`}
	if t.children == nil {
		words = append(words, t.path(t.template().product()))
	}
	if t.cleanup {
		words = append(words, t.path(t.template().product())+"+*")
	}
	for _, child := range t.children {
		if child.folder != "" {
			words = append(words, instance{child, "*"}.product(), instance{task: child}.product())
		}
	}
	commands := t.usingServices(phase)
	for _, secret := range t.secretWords() {
		commands = append(commands, "authorize "+secret)
	}
	return r.addScript(t, launcher, phase, strings.Join(append(commands, strings.Join(words, " ")), "; "))
}

// action is the script whose result model.value predicts.
func (t *task) action() string {
	self := t.template()
	begin := strings.TrimSpace(fmt.Sprintf("begin %s %d %s", self, t.revision, t.receipt()))
	switch {
	case t.kind == listKind:
		return begin + `; printf '%s\n' $` + listVariable + "; finish"
	case t.secret && t.stateless:
		return begin + "; issue $$; finish"
	case t.secret:
		return begin + "; issue key; finish"
	}
	commands := append([]string{begin}, t.usingServices("run")...)
	if t.source != "" {
		commands = append(commands, "mix_files "+t.path(t.sourcePattern()))
	}
	if t.usesNamed {
		commands = append(commands, `mix "${`+namedVariable+`-unset}"`)
	}
	if t.usesStage {
		commands = append(commands, `mix "$`+parameter+`"`)
	}
	if t.unnamed != "" {
		commands = append(commands, "mix_unnamed "+t.unnamed)
	}
	if t.secretName != "" {
		commands = append(commands, `mix_secret "$`+t.secretName+`"`)
	}
	for _, other := range t.references {
		verb := "mix"
		if other.secret && other.stateless {
			verb = "authorize"
		} else if other.secret {
			verb = "mix_secret"
		}
		commands = append(commands, fmt.Sprintf(`%s "$%s"`, verb, referenceVariable(other)))
	}
	return t.conclude(commands)
}

// fallbackAction makes the task's product from its dependencies alone.
func (t *task) fallbackAction() string {
	return t.conclude([]string{fmt.Sprintf("begin %s%s %d", t.template(), fallbackSuffix, t.revision)})
}

// conclude adds the commands that read other products, write the task's own, and print.
func (t *task) conclude(commands []string) string {
	for _, other := range t.readInstances() {
		command := "mix_products " + t.path(other.product())
		for _, gate := range other.gates() {
			command = fmt.Sprintf("if %s; then %s; fi", gate.condition("was_on"), command)
		}
		commands = append(commands, command)
	}
	finish := "finish"
	if t.folder != "" {
		finish += " " + t.path(t.template().product())
	}
	output := "echo pid $$" // differs every time, and must not count
	if t.undo == byOutput || t.cleanupStyle == byOutput {
		output = `echo "$receipt"`
	} else if t.referenced || t.cutoff {
		output = `echo "$value"`
	}
	return strings.Join(append(commands, finish, output), "; ")
}

// condition is the test of a "when", which puts a question about a switch to the given probe.
func (i instance) condition(probe string) string {
	if i.when == whenParameter {
		return fmt.Sprintf(`[ "$%s" = %s ]`, parameter, defaultStage)
	}
	return probe + " " + i.String()
}

// receipt is a path with variables in it, or "" if nothing takes the task back.
func (t *task) receipt() string {
	if t.children != nil || t.undo == "" && !t.cleanup {
		return ""
	}
	file := fmt.Sprintf("%s/%s.$%s.${%s-unset}", receiptFolder, t.template(), parameter, namedVariable)
	// Only the record knows an old revision. A script file is read as it is at the time of the undo.
	if t.script == "" && t.undo != byScript && t.cleanupStyle != byScript {
		file += fmt.Sprint(".", t.revision)
	}
	return t.path(file)
}

func (t *task) secretWords() (words []string) {
	if t.secretName != "" {
		words = append(words, `"$`+t.secretName+`"`)
	}
	for _, other := range t.references {
		if other.secret {
			words = append(words, `"$`+referenceVariable(other)+`"`)
		}
	}
	return words
}

// template stands for each instance of t in a script.
func (t *task) template() instance {
	if t.hasMatrix() {
		return instance{t, "$ITEM"}
	}
	return instance{task: t}
}

// path makes a path in the project relative to where t runs.
func (t *task) path(file string) string {
	if t.included() {
		return path.Join("..", file)
	}
	return file
}

func referenceVariable(t *task) string { return "FROM_" + t.id }

func ids(tasks []*task) (names []string) {
	for _, t := range tasks {
		names = append(names, t.id)
	}
	return names
}
