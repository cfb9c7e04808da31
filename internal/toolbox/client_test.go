package toolbox_test

import (
	_ "example.com/dagrun/internal/argschema/ecma" // patterns beyond Go's
	"example.com/dagrun/internal/mcpclient"
	"example.com/dagrun/internal/toolbox"
	_ "example.com/dagrun/internal/toolbox/extras" // for the built-in tools that it adds
)

func init() { toolbox.StartMCP = mcpclient.Start }
