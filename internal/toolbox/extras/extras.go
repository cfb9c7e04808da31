// Package extras adds the built-in tools "http" and "calculate" to the toolbox of a program that imports it.
// They are apart because an HTTP client and an expression compiler are a large part of a small program.
package extras

import (
	"time"

	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/tool"
)

func init() {
	toolbox.Register("http", func(p *plan.Plan) toolbox.Builtin {
		w := newWeb(p.Hosts)
		description := "Make an HTTP request and return the reply's body. Hosts allowed: " + w.hostList() + "."
		return toolbox.Builtin{Func: tool.New("http", description, w.request), Timeout: time.Minute, Close: w.client.CloseIdleConnections}
	})
	toolbox.Register("calculate", func(*plan.Plan) toolbox.Builtin {
		return toolbox.Builtin{Func: tool.New("calculate", "Work out an arithmetic expression and return the number.", calculate).ReadOnly()}
	})
}
