package agent

// The engine works without these, so that a program built on package flow stays small. Any that runs plan files has them all.
import (
	_ "modernc.org/sqlite" // the history

	_ "example.com/dagrun/internal/argschema/ecma"   // patterns beyond Go's
	_ "example.com/dagrun/internal/cache/httpclient" // a shared cache
	_ "example.com/dagrun/internal/sandbox/helper"   // commands in a sandbox
	_ "example.com/dagrun/internal/toolbox/extras"   // the tools "http" and "calculate"
)
