package sandbox

// installed says that this program can be its own helper.
var installed bool

// Install takes over a process that was started as a helper. Package helper calls it, as the program starts.
func Install() {
	serveAsHelper()
	installed = true
}

// helperProgram returns the file to start as a helper. Without Install, that would run the program's own main again.
func helperProgram() string {
	if !installed {
		panic("a program that runs commands in the sandbox must import package sandbox/helper")
	}
	return self
}
