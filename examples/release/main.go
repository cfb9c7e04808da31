// Command hello is what the plan releases. It imports nothing, so that it cross-compiles quickly.
package main

var version = "unreleased"

func main() { println("hello", version) }
