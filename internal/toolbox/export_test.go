package toolbox

// StartMCP is set from outside the package, since the client imports it.
var StartMCP StartServer
