// Package option spells a setting the way its reader sets it: as a field of Options in a
// program that uses the library, and as a flag in the commands.
package option

import (
	"fmt"
	"strings"
	"sync/atomic"
)

var useFlags atomic.Bool

// UseFlags makes every message of this process name flags. The commands call it as they start.
func UseFlags() { useFlags.Store(true) }

// Name is one setting, for use in a message.
type Name struct{ field, flag string }

// The settings that messages name.
var (
	Agent        = Name{"Options.Agent", "--agent"}
	AllowEdit    = Name{"Options.AllowEdit", "--allow-edit"}
	AllowNetwork = Name{"Options.AllowNetwork", "--allow-network"}
	AllowShell   = Name{"Options.AllowShell", "--allow-shell"}
	Concurrency  = Name{"Options.Concurrency", "--concurrency"}
	DespiteNewer = Name{"Options.DespiteNewer", "--despite-newer"}
	Keep         = Name{"Options.Keep", "--keep"}
	Monitor      = Name{"Options.Monitor", "--monitor"}
	Redo         = Name{"Options.Redo", "--redo"}
	Force        = Name{"Options.Force", "--force"}
	MaxReplans   = Name{"Options.MaxReplans", "--max-replans"}
	NoLearn      = Name{"Options.NoLearn", "--no-learn"}
	Params       = Name{"Options.Params", "--set"}
	Prices       = Name{"Prices", "--price-in, --price-out"}
	Replan       = Name{"Options.Replan", "--replan"}
	Reload       = Name{"Options.Reload", "--reload"}
	Rerun        = Name{"Options.Rerun", "--rerun"}
	Skip         = Name{"Options.Skip", "--skip"}
	SkipCleanup  = Name{"Options.SkipCleanup", "--skip-cleanup"}
	Yes          = Name{"Options.Yes", "--yes"}
	YesTo        = Name{"Options.YesTo", "--yes="}
)

// New names a setting that only one package speaks of.
func New(field, flag string) Name { return Name{field, flag} }

func (n Name) String() string {
	if useFlags.Load() {
		return n.flag
	}
	return n.field
}

// With spells the setting with values.
func (n Name) With(values ...string) string {
	switch {
	case !useFlags.Load():
		return fmt.Sprintf("%s %q", n.field, values)
	case n == YesTo:
		return n.flag + strings.Join(values, " "+n.flag)
	}
	return n.flag + " " + strings.Join(values, " "+n.flag+" ")
}
