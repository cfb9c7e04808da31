package toolbox_test

import (
	"example.com/dagrun/internal/mcpclient"
	"example.com/dagrun/internal/toolbox"
)

func init() { toolbox.StartMCP = mcpclient.Start }
